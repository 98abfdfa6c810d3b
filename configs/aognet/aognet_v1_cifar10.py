_base_ = "../_base_/datasets/cifar10.py"

model = dict(
    backbone=dict(type="mmvisreason.AOGNetV1", arch="cifar10_1m"), head=dict(in_channels=93)
)

train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)
param_scheduler = [dict(type="MultiStepLR", milestones=[150, 225], gamma=0.1)]
train_cfg = dict(max_epochs=300)
