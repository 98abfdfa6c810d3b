_base_ = "retinanet_rla50_coco.py"

model = dict(backbone=dict(eca=True))
