_base_ = "retinanet_rla101_coco.py"

model = dict(backbone=dict(eca=True))
