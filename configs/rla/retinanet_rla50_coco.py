_base_ = "../resnet/retinanet_r50_coco.py"

model = dict(backbone=dict(type="mmvisreason.RLAResNet"))
