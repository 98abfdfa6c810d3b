_base_ = "../_base_/datasets/cifar10_small.py"

model = dict(
    backbone=dict(type="mmvisreason.RLACifarResNet", depth=14, with_hidden=True),
    head=dict(in_channels=68),
)
train_cfg = dict(max_epochs=12)
