# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.
Collections:
- Name: ACNet
  Paper:
    URL: https://arxiv.org/abs/1909.11378
  README: configs/acnet/README.md
Models:
- Name: acnet_r18_cub_small
  In Collection: ACNet
  Config: configs/acnet/acnet_r18_cub_small.py
  Metadata:
    Parameters: 17389811
    FLOPs: 2093910272
    Input Size: 3x224x224
    Epochs: 8
    Batch Size: 16
  Results:
  - Task: Image Classification
    Dataset: CUB-200-2011 (20 species)
    Metrics:
      Top 1 Accuracy: 74.6
- Name: acnet_r50_aircraft
  In Collection: ACNet
  Config: configs/acnet/acnet_r50_aircraft.py
  Metadata:
    Parameters: 32756979
    FLOPs: 30997276160
    Input Size: 3x448x448
    Epochs: 120
    Batch Size: 16
- Name: acnet_r50_cars
  In Collection: ACNet
  Config: configs/acnet/acnet_r50_cars.py
  Metadata:
    Parameters: 32953971
    FLOPs: 30997472768
    Input Size: 3x448x448
    Epochs: 120
    Batch Size: 16
- Name: acnet_r50_cub
  In Collection: ACNet
  Config: configs/acnet/acnet_r50_cub.py
  Metadata:
    Parameters: 32962179
    FLOPs: 30997480960
    Input Size: 3x448x448
    Epochs: 120
    Batch Size: 16
- Name: acnet_vgg16_aircraft
  In Collection: ACNet
  Config: configs/acnet/acnet_vgg16_aircraft.py
  Metadata:
    Parameters: 38403571
    FLOPs: 78861166080
    Input Size: 3x448x448
    Epochs: 120
    Batch Size: 16
- Name: acnet_vgg16_cars
  In Collection: ACNet
  Config: configs/acnet/acnet_vgg16_cars.py
  Metadata:
    Parameters: 38600563
    FLOPs: 78861362688
    Input Size: 3x448x448
    Epochs: 120
    Batch Size: 16
- Name: acnet_vgg16_cub
  In Collection: ACNet
  Config: configs/acnet/acnet_vgg16_cub.py
  Metadata:
    Parameters: 38608771
    FLOPs: 78861370880
    Input Size: 3x448x448
    Epochs: 120
    Batch Size: 16
