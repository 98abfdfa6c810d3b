_base_ = "mask_rcnn_rla50_coco.py"

model = dict(backbone=dict(eca=True))
