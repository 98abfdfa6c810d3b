_base_ = "../_base_/datasets/mnist.py"

model = dict(
    type="mmvisreason.VSRAM",
    backbone=dict(_delete_=True, type="mmvisreason.PixelLayer", in_features=8 * 8, channels=128),
    neck=None,
    feature_channels=128,
    head=dict(in_channels=128),
    sensor=dict(pixels=8),
    policy=dict(sides=(4 / 28, 1.0), std=0.15, weight=0.1, trains_core=True),
    steps=3,
)
val_evaluator = test_evaluator = [_base_.val_evaluator, dict(type="mmvisreason.GlimpseArea")]
log_processor = dict(mean_pattern=r".*(loss|time|grad_norm|top1|area|reward).*")
default_hooks = dict(logger=dict(interval=200), checkpoint=dict(interval=10))

train_dataloader = dict(batch_size=128)
auto_scale_lr = dict(base_batch_size=128)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=0.004, weight_decay=0.0),
    paramwise_cfg=dict(custom_keys={"policy.choose": dict(lr_mult=0.25)}),
    clip_grad=dict(max_norm=1),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=100),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=12, val_interval=100)
randomness = dict(seed=0)
