# The authors' released CIFAR config, at its rate for one GPU.
_base_ = "../_base_/datasets/cifar100.py"

model = dict(
    backbone=dict(type="mmvisreason.AOGNet", arch="1m", attentive="mean"),
    head=dict(in_channels=248),
)

train_dataloader = dict(batch_size=128)
auto_scale_lr = dict(base_batch_size=128)
optim_wrapper = dict(optimizer=dict(lr=0.05, weight_decay=5e-4))
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-6, end=5, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=5, end=300, convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=300)
