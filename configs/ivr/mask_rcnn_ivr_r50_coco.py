_base_ = ["../resnet/mask_rcnn_r50_coco.py", "_head.py"]

model = dict(roi_head=_base_.ivr_head)
