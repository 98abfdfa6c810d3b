# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.
Collections:
- Name: RLA
  Paper:
    URL: https://arxiv.org/abs/2110.11852
  README: configs/rla/README.md
Models:
- Name: faster_rcnn_rla101_ade
  In Collection: RLA
  Config: configs/rla/faster_rcnn_rla101_ade.py
  Metadata:
    Parameters: 68362636
    FLOPs: 314002492672
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_rla101_coco
  In Collection: RLA
  Config: configs/rla/faster_rcnn_rla101_coco.py
  Metadata:
    Parameters: 61167136
    FLOPs: 306814012672
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_rla101_eca_coco
  In Collection: RLA
  Config: configs/rla/faster_rcnn_rla101_eca_coco.py
  Metadata:
    Parameters: 61167307
    FLOPs: 306814187520
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_rla50_ade
  In Collection: RLA
  Config: configs/rla/faster_rcnn_rla50_ade.py
  Metadata:
    Parameters: 49230156
    FLOPs: 230872329472
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_rla50_coco
  In Collection: RLA
  Config: configs/rla/faster_rcnn_rla50_coco.py
  Metadata:
    Parameters: 42034656
    FLOPs: 223683849472
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_rla50_eca_coco
  In Collection: RLA
  Config: configs/rla/faster_rcnn_rla50_eca_coco.py
  Metadata:
    Parameters: 42034742
    FLOPs: 223683937280
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_rla101_ade
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla101_ade.py
  Metadata:
    Parameters: 71366744
    FLOPs: 468203375872
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_rla101_coco
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla101_coco.py
  Metadata:
    Parameters: 63810416
    FLOPs: 358214307072
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_rla101_eca_coco
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla101_eca_coco.py
  Metadata:
    Parameters: 63810587
    FLOPs: 358214481920
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_rla14_scenes
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla14_scenes.py
  Metadata:
    Parameters: 838066
    FLOPs: 517829632
    Input Size: 3x96x128
    Epochs: 6
    Batch Size: 8
- Name: mask_rcnn_rla50_ade
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla50_ade.py
  Metadata:
    Parameters: 52234264
    FLOPs: 385073212672
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_rla50_coco
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla50_coco.py
  Metadata:
    Parameters: 44677936
    FLOPs: 275084143872
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_rla50_eca_coco
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla50_eca_coco.py
  Metadata:
    Parameters: 44678022
    FLOPs: 275084231680
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_rla50_pennfudan
  In Collection: RLA
  Config: configs/rla/mask_rcnn_rla50_pennfudan.py
  Metadata:
    Parameters: 44252758
    FLOPs: 86039190528
    Input Size: 3x256x416
    Epochs: 4
    Batch Size: 2
  Results:
  - Task: Object Detection
    Dataset: Penn-Fudan (115 training and 30 validation images)
    Metrics:
      box AP: 50.7
  - Task: Instance Segmentation
    Dataset: Penn-Fudan (115 training and 30 validation images)
    Metrics:
      mask AP: 47.9
- Name: retinanet_rla101_coco
  In Collection: RLA
  Config: configs/rla/retinanet_rla101_coco.py
  Metadata:
    Parameters: 57382772
    FLOPs: 341369892864
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: retinanet_rla101_eca_coco
  In Collection: RLA
  Config: configs/rla/retinanet_rla101_eca_coco.py
  Metadata:
    Parameters: 57382943
    FLOPs: 341370067712
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: retinanet_rla50_coco
  In Collection: RLA
  Config: configs/rla/retinanet_rla50_coco.py
  Metadata:
    Parameters: 38250292
    FLOPs: 258239729664
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: retinanet_rla50_eca_coco
  In Collection: RLA
  Config: configs/rla/retinanet_rla50_eca_coco.py
  Metadata:
    Parameters: 38250378
    FLOPs: 258239817472
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: rla101_eca_in1k
  In Collection: RLA
  Config: configs/rla/rla101_eca_in1k.py
  Metadata:
    Parameters: 45003347
    FLOPs: 8334230528
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 256
- Name: rla101_in1k
  In Collection: RLA
  Config: configs/rla/rla101_in1k.py
  Metadata:
    Parameters: 45003176
    FLOPs: 8334055680
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 256
- Name: rla110_cifar10
  In Collection: RLA
  Config: configs/rla/rla110_cifar10.py
  Metadata:
    Parameters: 1804650
    FLOPs: 277277352
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
- Name: rla14_cifar10_small
  In Collection: RLA
  Config: configs/rla/rla14_cifar10_small.py
  Metadata:
    Parameters: 184298
    FLOPs: 29338280
    Input Size: 3x32x32
    Epochs: 12
    Batch Size: 64
  Results:
  - Task: Image Classification
    Dataset: CIFAR-10 (10,000 training and 2,000 test images)
    Metrics:
      Top 1 Accuracy: 69.8
- Name: rla164_cifar10
  In Collection: RLA
  Config: configs/rla/rla164_cifar10.py
  Metadata:
    Parameters: 1739450
    FLOPs: 310407800
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
- Name: rla164_cifar100
  In Collection: RLA
  Config: configs/rla/rla164_cifar100.py
  Metadata:
    Parameters: 1763660
    FLOPs: 310431920
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
- Name: rla50_eca_in1k
  In Collection: RLA
  Config: configs/rla/rla50_eca_in1k.py
  Metadata:
    Parameters: 25870782
    FLOPs: 4454735872
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 256
- Name: rla50_in1k
  In Collection: RLA
  Config: configs/rla/rla50_in1k.py
  Metadata:
    Parameters: 25870696
    FLOPs: 4454648064
    Input Size: 3x224x224
    Epochs: 120
    Batch Size: 256
- Name: rla_mobilenetv2_eca_in1k
  In Collection: RLA
  Config: configs/rla/rla_mobilenetv2_eca_in1k.py
  Metadata:
    Parameters: 3624199
    FLOPs: 352509408
    Input Size: 3x224x224
    Epochs: 400
    Batch Size: 96
- Name: rla_mobilenetv2_in1k
  In Collection: RLA
  Config: configs/rla/rla_mobilenetv2_in1k.py
  Metadata:
    Parameters: 3624168
    FLOPs: 352505728
    Input Size: 3x224x224
    Epochs: 400
    Batch Size: 96
- Name: rla_xception_cifar10
  In Collection: RLA
  Config: configs/rla/rla_xception_cifar10.py
  Metadata:
    Parameters: 21182514
    FLOPs: 395887680
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
- Name: shared_lag_densenet_cifar10
  In Collection: RLA
  Config: configs/rla/shared_lag_densenet_cifar10.py
  Metadata:
    Parameters: 587722
    FLOPs: 287929692
    Input Size: 3x32x32
    Epochs: 300
    Batch Size: 128
