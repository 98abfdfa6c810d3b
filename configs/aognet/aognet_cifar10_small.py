_base_ = "../_base_/datasets/cifar10_small.py"

model = dict(
    backbone=dict(
        type="mmvisreason.AOGNet",
        arch="1m",
        channels=(32, 64, 128),
        words=(1, 2, 4),
        dropout=(0, 0, 0),
    ),
    head=dict(in_channels=128),
)
train_cfg = dict(max_epochs=10)
