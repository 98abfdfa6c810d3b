_base_ = "rla110_cifar10.py"

model = dict(backbone=dict(depth=164, bottleneck=True), head=dict(in_channels=268))
