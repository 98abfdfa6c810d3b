_base_ = "../resnet/faster_rcnn_r50_coco.py"

model = dict(backbone=dict(type="mmvisreason.RLAResNet"))
