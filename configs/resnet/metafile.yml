# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.
Collections:
- Name: ResNet baselines
  Paper:
    URL: https://arxiv.org/abs/1512.03385
  README: configs/resnet/README.md
Models:
- Name: faster_rcnn_r50_ade
  In Collection: ResNet baselines
  Config: configs/resnet/faster_rcnn_r50_ade.py
  Metadata:
    Parameters: 48948556
    FLOPs: 223120137472
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_r50_coco
  In Collection: ResNet baselines
  Config: configs/resnet/faster_rcnn_r50_coco.py
  Metadata:
    Parameters: 41753056
    FLOPs: 215931657472
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_r50_ade
  In Collection: ResNet baselines
  Config: configs/resnet/mask_rcnn_r50_ade.py
  Metadata:
    Parameters: 51952664
    FLOPs: 377321020672
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_r50_coco
  In Collection: ResNet baselines
  Config: configs/resnet/mask_rcnn_r50_coco.py
  Metadata:
    Parameters: 44396336
    FLOPs: 267331951872
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: retinanet_r50_coco
  In Collection: ResNet baselines
  Config: configs/resnet/retinanet_r50_coco.py
  Metadata:
    Parameters: 37968692
    FLOPs: 250487537664
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
