# As the authors configured it: 24 epochs, and a box head of four convolutions and a linear layer.
_base_ = "mask_rcnn_aognet12m_coco.py"

model = dict(roi_head=dict(bbox_head=dict(type="Shared4Conv1FCBBoxHead")))

optim_wrapper = dict(clip_grad=dict(max_norm=35))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=1 / 3, end=500),
    dict(type="MultiStepLR", milestones=[16, 22], gamma=0.1),
]
train_cfg = dict(max_epochs=24)
