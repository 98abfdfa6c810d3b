_base_ = "../_base_/datasets/imagenet.py"

model = dict(
    backbone=dict(type="mmvisreason.AOGNetV1", arch="imagenet"), head=dict(in_channels=2048)
)

train_dataloader = dict(batch_size=256)
auto_scale_lr = dict(base_batch_size=256)
param_scheduler = [dict(type="MultiStepLR", milestones=[30, 60, 90], gamma=0.1)]
train_cfg = dict(max_epochs=100)
