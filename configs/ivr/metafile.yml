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
    Parameters: 63366941
    FLOPs: 266232895350
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_aognet12m_coco
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_aognet12m_coco.py
  Metadata:
    Parameters: 51855545
    FLOPs: 250751784822
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_r50_ade
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_r50_ade.py
  Metadata:
    Parameters: 75983594
    FLOPs: 312844857600
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_r50_coco
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_r50_coco.py
  Metadata:
    Parameters: 64472198
    FLOPs: 297363747072
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_rla50_ade
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_rla50_ade.py
  Metadata:
    Parameters: 76265194
    FLOPs: 320459424000
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: faster_rcnn_ivr_rla50_coco
  In Collection: IVR
  Config: configs/ivr/faster_rcnn_ivr_rla50_coco.py
  Metadata:
    Parameters: 64753798
    FLOPs: 304978313472
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: ivr_r18_coco_small
  In Collection: IVR
  Config: configs/ivr/ivr_r18_coco_small.py
  Metadata:
    Parameters: 12836372
    FLOPs: 4634070720
    Input Size: 3x192x320
    Epochs: 4
    Batch Size: 8
- Name: ivr_r50_ade
  In Collection: IVR
  Config: configs/ivr/ivr_r50_ade.py
  Metadata:
    Parameters: 178992552
    FLOPs: 127826792200
    Input Size: 3x600x1000
    Iterations: 320000
    Batch Size: 1
- Name: ivr_r50_coco
  In Collection: IVR
  Config: configs/ivr/ivr_r50_coco.py
  Metadata:
    Parameters: 166049076
    FLOPs: 127366729480
    Input Size: 3x600x1000
    Iterations: 720000
    Batch Size: 1
- Name: ivr_r50_vg
  In Collection: IVR
  Config: configs/ivr/ivr_r50_vg.py
  Metadata:
    Parameters: 202123023
    FLOPs: 128648941320
    Input Size: 3x600x1000
    Iterations: 640000
    Batch Size: 1
- Name: mask_rcnn_ivr_aognet12m_ade
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_aognet12m_ade.py
  Metadata:
    Parameters: 66371049
    FLOPs: 420433778550
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_aognet12m_coco
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_aognet12m_coco.py
  Metadata:
    Parameters: 54498825
    FLOPs: 302152079222
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_r50_ade
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_r50_ade.py
  Metadata:
    Parameters: 78987702
    FLOPs: 467045740800
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_r50_coco
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_r50_coco.py
  Metadata:
    Parameters: 67115478
    FLOPs: 348764041472
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_rla50_ade
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_rla50_ade.py
  Metadata:
    Parameters: 79269302
    FLOPs: 474660307200
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
- Name: mask_rcnn_ivr_rla50_coco
  In Collection: IVR
  Config: configs/ivr/mask_rcnn_ivr_rla50_coco.py
  Metadata:
    Parameters: 67397078
    FLOPs: 356378607872
    Input Size: 3x800x1344
    Epochs: 12
    Batch Size: 16
