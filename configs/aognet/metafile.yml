# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.
Collections:
- Name: AOGNet
  Paper:
    URL: https://arxiv.org/abs/1711.05847
  README: configs/aognet/README.md
Models:
- Name: aognet12m_an_200e_in1k
  In Collection: AOGNet
  Config: configs/aognet/aognet12m_an_200e_in1k.py
  Metadata:
    Parameters: 12373355
    FLOPs: 2108037951
    Input Size: 3x224x224
    Epochs: 200
    Batch Size: 2048
- Name: aognet12m_an_in1k
  In Collection: AOGNet
  Config: configs/aognet/aognet12m_an_in1k.py
  Metadata:
    Parameters: 12373355
    FLOPs: 2108037951
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 2048
- Name: aognet12m_in1k
  In Collection: AOGNet
  Config: configs/aognet/aognet12m_in1k.py
  Metadata:
    Parameters: 12259099
    FLOPs: 2107919991
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 2048
- Name: aognet1m_cifar10
  In Collection: AOGNet
  Config: configs/aognet/aognet1m_cifar10.py
  Metadata:
    Parameters: 810205
    FLOPs: 121051152
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
- Name: aognet1m_cifar100
  In Collection: AOGNet
  Config: configs/aognet/aognet1m_cifar100.py
  Metadata:
    Parameters: 832615
    FLOPs: 121073472
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
- Name: aognet40m_an_in1k
  In Collection: AOGNet
  Config: configs/aognet/aognet40m_an_in1k.py
  Metadata:
    Parameters: 40388880
    FLOPs: 7351543589
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 1024
- Name: aognet40m_in1k
  In Collection: AOGNet
  Config: configs/aognet/aognet40m_in1k.py
  Metadata:
    Parameters: 40153004
    FLOPs: 7351299599
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 1024
- Name: aognet_cifar10_small
  In Collection: AOGNet
  Config: configs/aognet/aognet_cifar10_small.py
  Metadata:
    Parameters: 184586
    FLOPs: 19731712
    Input Size: 3x32x32
    Epochs: 10
    Batch Size: 64
  Results:
  - Task: Image Classification
    Dataset: CIFAR-10 (10,000 training and 2,000 test images)
    Metrics:
      Top 1 Accuracy: 63.3
- Name: aognet_v1_cifar10
  In Collection: AOGNet
  Config: configs/aognet/aognet_v1_cifar10.py
  Metadata:
    Parameters: 1048733
    FLOPs: 149923938
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 64
- Name: aognet_v1_cifar100
  In Collection: AOGNet
  Config: configs/aognet/aognet_v1_cifar100.py
  Metadata:
    Parameters: 1048725
    FLOPs: 148175508
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
- Name: aognet_v1_in1k
  In Collection: AOGNet
  Config: configs/aognet/aognet_v1_in1k.py
  Metadata:
    Parameters: 79779758
    FLOPs: 12086837248
    Input Size: 3x224x224
    Epochs: 100
    Batch Size: 256
- Name: faster_rcnn_aognet12m_ade
  In Collection: AOGNet
  Config: configs/aognet/faster_rcnn_aognet12m_ade.py
  Metadata:
    Parameters: 36331903
    FLOPs: 176508175222
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_aognet12m_coco
  In Collection: AOGNet
  Config: configs/aognet/faster_rcnn_aognet12m_coco.py
  Metadata:
    Parameters: 29136403
    FLOPs: 169319695222
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_aognet12m_scratch_coco
  In Collection: AOGNet
  Config: configs/aognet/faster_rcnn_aognet12m_scratch_coco.py
  Metadata:
    Parameters: 29136403
    FLOPs: 169319695222
    Input Size: 3x800x1344
    Epochs: 72
    Batch Size: 16
- Name: faster_rcnn_aognet40m_ade
  In Collection: AOGNet
  Config: configs/aognet/faster_rcnn_aognet40m_ade.py
  Metadata:
    Parameters: 63969296
    FLOPs: 291898933222
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_aognet40m_coco
  In Collection: AOGNet
  Config: configs/aognet/faster_rcnn_aognet40m_coco.py
  Metadata:
    Parameters: 56773796
    FLOPs: 284710453222
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_aognet12m_2x_coco
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet12m_2x_coco.py
  Metadata:
    Parameters: 33090403
    FLOPs: 335276917622
    Input Size: 3x800x1344
    Epochs: 24
    Batch Size: 16
- Name: mask_rcnn_aognet12m_ade
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet12m_ade.py
  Metadata:
    Parameters: 39336011
    FLOPs: 330709058422
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_aognet12m_an_2x_coco
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet12m_an_2x_coco.py
  Metadata:
    Parameters: 33204659
    FLOPs: 335277035582
    Input Size: 3x800x1344
    Epochs: 24
    Batch Size: 16
- Name: mask_rcnn_aognet12m_coco
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet12m_coco.py
  Metadata:
    Parameters: 31779683
    FLOPs: 220719989622
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_aognet12m_scratch_coco
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet12m_scratch_coco.py
  Metadata:
    Parameters: 31779683
    FLOPs: 220719989622
    Input Size: 3x800x1344
    Epochs: 72
    Batch Size: 16
- Name: mask_rcnn_aognet40m_2x_coco
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet40m_2x_coco.py
  Metadata:
    Parameters: 60727796
    FLOPs: 450667675622
    Input Size: 3x800x1344
    Epochs: 24
    Batch Size: 16
- Name: mask_rcnn_aognet40m_ade
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet40m_ade.py
  Metadata:
    Parameters: 66973404
    FLOPs: 446099816422
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_aognet40m_an_2x_coco
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet40m_an_2x_coco.py
  Metadata:
    Parameters: 60963672
    FLOPs: 450667919612
    Input Size: 3x800x1344
    Epochs: 24
    Batch Size: 16
- Name: mask_rcnn_aognet40m_coco
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet40m_coco.py
  Metadata:
    Parameters: 59417076
    FLOPs: 336110747622
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_aognet_scenes
  In Collection: AOGNet
  Config: configs/aognet/mask_rcnn_aognet_scenes.py
  Metadata:
    Parameters: 581010
    FLOPs: 526713856
    Input Size: 3x96x128
    Epochs: 6
    Batch Size: 8
  Results:
  - Task: Object Detection
    Dataset: Generated scenes
    Metrics:
      box AP: 77.1
  - Task: Instance Segmentation
    Dataset: Generated scenes
    Metrics:
      mask AP: 80.7
