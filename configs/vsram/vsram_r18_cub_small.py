_base_ = "../_base_/datasets/cub_small.py"

model = dict(
    type="mmvisreason.VSRAM",
    feature_channels=512,
    head=dict(in_channels=256),
    sensor=dict(pixels=128),
    steps=3,
    every_step=True,
)
val_evaluator = test_evaluator = [_base_.val_evaluator, dict(type="mmvisreason.GlimpseArea")]
log_processor = dict(mean_pattern=r".*(loss|time|grad_norm|top1|area|reward).*")
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"policy.choose": dict(lr_mult=0.1)}))
train_cfg = dict(max_epochs=4)
