# The authors released no CIFAR code, so this recipe is our choice. The warm-up is for the depth.
_base_ = "../_base_/datasets/cifar10.py"

model = dict(
    backbone=dict(type="mmvisreason.RLACifarResNet", depth=110, with_hidden=True),
    head=dict(in_channels=68),
)

train_dataloader = dict(batch_size=128)
auto_scale_lr = dict(base_batch_size=128)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=400),
    dict(type="MultiStepLR", milestones=[150, 225], gamma=0.1),
]
train_cfg = dict(max_epochs=300)
