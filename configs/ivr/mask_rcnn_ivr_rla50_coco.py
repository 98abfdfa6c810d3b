_base_ = ["../rla/mask_rcnn_rla50_coco.py", "_head.py"]

model = dict(roi_head=_base_.ivr_head)
