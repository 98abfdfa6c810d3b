# No pretrained weights: nothing is frozen, norms span the GPUs, and the schedule is six times 1×.
_base_ = "faster_rcnn_aognet12m_coco.py"

model = dict(backbone=dict(frozen_stages=-1, norm_eval=False, norm_cfg=dict(type="SyncBN")))

optim_wrapper = dict(clip_grad=dict(max_norm=35))
param_scheduler = [_base_.param_scheduler[0], dict(_base_.param_scheduler[1], milestones=[64, 70])]
train_cfg = dict(max_epochs=72)
