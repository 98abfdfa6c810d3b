_base_ = "mask_rcnn_rla50_ade.py"

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")))
