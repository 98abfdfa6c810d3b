_base_ = ["../resnet/mask_rcnn_r50_ade.py", "_detector.py"]

model = dict(
    backbone=dict(_base_.aognet12m, _delete_=True), neck=dict(in_channels=[128, 256, 512, 824])
)
