_base_ = "../_base_/datasets/cub_small.py"

model = dict(
    type="mmvisreason.ACNet",
    neck=None,
    head=dict(
        type="mmvisreason.ACNetHead", channels=256, height=3, residual=True, scale=16, balance=0.3
    ),
)
val_evaluator = test_evaluator = [_base_.val_evaluator, dict(type="mmvisreason.LeafUse")]
log_processor = dict(mean_pattern=r".*(loss|time|grad_norm|leaf).*")

custom_hooks = [dict(type="mmvisreason.StagesHook", frozen_epochs=5)]
find_unused_parameters = True
sync_bn = "torch"
