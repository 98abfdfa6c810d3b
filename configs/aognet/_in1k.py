# The authors' 120-epoch recipe, for 8 GPUs with 256 images each.
_base_ = "../_base_/datasets/imagenet.py"

model = dict(backbone=dict(type="mmvisreason.AOGNet", arch="12m"), head=dict(in_channels=824))

train_dataloader = dict(batch_size=2048)
auto_scale_lr = dict(base_batch_size=2048)
optim_wrapper = dict(optimizer=dict(lr=0.8))
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-6, end=5, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=5, end=120, convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=120)
