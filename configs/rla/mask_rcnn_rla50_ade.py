_base_ = "../resnet/mask_rcnn_r50_ade.py"

model = dict(backbone=dict(type="mmvisreason.RLAResNet"))
