# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.
Collections:
- Name: IVR
  Paper:
    URL: https://arxiv.org/abs/1803.11189
  README: configs/ivr/README.md
Models:
- Name: faster_rcnn_ivr_aognet12m_ade
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_aognet12m_ade.py
  Metadata:
    Parameters: 53820701
    FLOPs: 222474318710
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_aognet12m_coco
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_aognet12m_coco.py
  Metadata:
    Parameters: 42668729
    FLOPs: 207085220726
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_r50_ade
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_r50_ade.py
  Metadata:
    Parameters: 66437354
    FLOPs: 269086280960
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_r50_coco
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_r50_coco.py
  Metadata:
    Parameters: 55285382
    FLOPs: 253697182976
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_rla50_ade
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_rla50_ade.py
  Metadata:
    Parameters: 66718954
    FLOPs: 276838472960
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_rla50_coco
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_rla50_coco.py
  Metadata:
    Parameters: 55566982
    FLOPs: 261449374976
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: ivr_r18_coco_small
  In Collection: IVR
  Config: configs/ivr/ivr_r18_coco_small.py
  Metadata:
    Parameters: 12836372
    FLOPs: 4634065920
    Input Size: 3x192x320
    Epochs: 4
    Batch Size: 8
  Results:
  - Task: Region Classification
    Dataset: COCO (1,400 training and 350 validation images of val2017)
    Metrics:
      class AP: 36.1
      instance AC: 56.5
- Name: ivr_r50_ade
  In Collection: IVR
  Config: configs/ivr/ivr_r50_ade.py
  Metadata:
    Parameters: 178992552
    FLOPs: 127826744320
    Input Size: 3x600x1000
    Iterations: 320000
    Batch Size: 1
- Name: ivr_r50_coco
  In Collection: IVR
  Config: configs/ivr/ivr_r50_coco.py
  Metadata:
    Parameters: 166049076
    FLOPs: 127366681600
    Input Size: 3x600x1000
    Iterations: 720000
    Batch Size: 1
- Name: ivr_r50_vg
  In Collection: IVR
  Config: configs/ivr/ivr_r50_vg.py
  Metadata:
    Parameters: 202123023
    FLOPs: 128648893440
    Input Size: 3x600x1000
    Iterations: 640000
    Batch Size: 1
- Name: mask_rcnn_ivr_aognet12m_ade
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_aognet12m_ade.py
  Metadata:
    Parameters: 56824809
    FLOPs: 376675201910
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_aognet12m_coco
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_aognet12m_coco.py
  Metadata:
    Parameters: 45312009
    FLOPs: 258485515126
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_r50_ade
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_r50_ade.py
  Metadata:
    Parameters: 69441462
    FLOPs: 423287164160
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_r50_coco
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_r50_coco.py
  Metadata:
    Parameters: 57928662
    FLOPs: 305097477376
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_rla50_ade
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_rla50_ade.py
  Metadata:
    Parameters: 69723062
    FLOPs: 431039356160
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_rla50_coco
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_rla50_coco.py
  Metadata:
    Parameters: 58210262
    FLOPs: 312849669376
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
