_base_ = "mask_rcnn_rla101_coco.py"

model = dict(backbone=dict(eca=True))
