# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.
Collections:
- Name: VSRAM
  Paper:
    URL: https://arxiv.org/abs/1406.6247
  README: configs/vsram/README.md
Models:
- Name: ram_cluttered_mnist
  In Collection: VSRAM
  Config: configs/vsram/ram_cluttered_mnist.py
  Metadata:
    Parameters: 218637
    FLOPs: 864128
    Input Size: 1x60x60
    Epochs: 25
    Batch Size: 128
  Results:
  - Task: Image Classification
    Dataset: Cluttered MNIST (20,000 training images)
    Metrics:
      Top 1 Accuracy: 81.1
- Name: ram_mnist
  In Collection: VSRAM
  Config: configs/vsram/ram_mnist.py
  Metadata:
    Parameters: 209549
    FLOPs: 1443456
    Input Size: 1x28x28
    Epochs: 12
    Batch Size: 128
  Results:
  - Task: Image Classification
    Dataset: MNIST (20,000 training images)
    Metrics:
      Top 1 Accuracy: 98.4
- Name: vsram_cluttered_mnist
  In Collection: VSRAM
  Config: configs/vsram/vsram_cluttered_mnist.py
  Metadata:
    Parameters: 218766
    FLOPs: 864512
    Input Size: 1x60x60
    Epochs: 25
    Batch Size: 128
  Results:
  - Task: Image Classification
    Dataset: Cluttered MNIST (20,000 training images)
    Metrics:
      Top 1 Accuracy: 87.5
- Name: vsram_mnist
  In Collection: VSRAM
  Config: configs/vsram/vsram_mnist.py
  Metadata:
    Parameters: 208526
    FLOPs: 617856
    Input Size: 1x28x28
    Epochs: 12
    Batch Size: 128
  Results:
  - Task: Image Classification
    Dataset: MNIST (20,000 training images)
    Metrics:
      Top 1 Accuracy: 96.6
- Name: vsram_r18_cub_small
  In Collection: VSRAM
  Config: configs/vsram/vsram_r18_cub_small.py
  Metadata:
    Parameters: 12149004
    FLOPs: 1779356800
    Input Size: 3x224x224
    Epochs: 4
    Batch Size: 16
  Results:
  - Task: Image Classification
    Dataset: CUB-200-2011 (20 species)
    Metrics:
      Top 1 Accuracy: 69.1
- Name: vsram_r50_aircraft
  In Collection: VSRAM
  Config: configs/vsram/vsram_r50_aircraft.py
  Metadata:
    Parameters: 29071016
    FLOPs: 12277980288
    Input Size: 3x448x448
    Epochs: 200
    Batch Size: 64
- Name: vsram_r50_cars
  In Collection: VSRAM
  Config: configs/vsram/vsram_r50_cars.py
  Metadata:
    Parameters: 29120264
    FLOPs: 12278029440
    Input Size: 3x448x448
    Epochs: 200
    Batch Size: 64
- Name: vsram_r50_cub
  In Collection: VSRAM
  Config: configs/vsram/vsram_r50_cub.py
  Metadata:
    Parameters: 29122316
    FLOPs: 12278031488
    Input Size: 3x448x448
    Epochs: 200
    Batch Size: 64
- Name: vsram_vgg16_aircraft
  In Collection: VSRAM
  Config: configs/vsram/vsram_vgg16_aircraft.py
  Metadata:
    Parameters: 17131944
    FLOPs: 46047026304
    Input Size: 3x448x448
    Epochs: 200
    Batch Size: 64
- Name: vsram_vgg16_cars
  In Collection: VSRAM
  Config: configs/vsram/vsram_vgg16_cars.py
  Metadata:
    Parameters: 17181192
    FLOPs: 46047075456
    Input Size: 3x448x448
    Epochs: 200
    Batch Size: 64
- Name: vsram_vgg16_cub
  In Collection: VSRAM
  Config: configs/vsram/vsram_vgg16_cub.py
  Metadata:
    Parameters: 17183244
    FLOPs: 46047077504
    Input Size: 3x448x448
    Epochs: 200
    Batch Size: 64
