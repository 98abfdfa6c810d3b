# A short recipe for 10,000 images and a CPU.
_base_ = "cifar10.py"

train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)
optim_wrapper = dict(optimizer=dict(nesterov=True, weight_decay=5e-4))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=150),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
train_cfg = dict(val_interval=100)
randomness = dict(seed=0)
