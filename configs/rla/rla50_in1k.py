_base_ = "../_base_/datasets/imagenet.py"

model = dict(
    backbone=dict(type="mmvisreason.RLAResNet", depth=50, with_hidden=True),
    head=dict(in_channels=2080),
)

train_dataloader = dict(batch_size=256)
auto_scale_lr = dict(base_batch_size=256)
param_scheduler = [dict(type="StepLR", step_size=30, gamma=0.1)]
train_cfg = dict(max_epochs=120)
