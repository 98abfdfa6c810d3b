_base_ = "../_base_/datasets/cub.py"

model = dict(
    type="mmvisreason.ACNet",
    backbone=dict(
        type="mmvisreason.VGG",
        depth=16,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/vgg16.tv_in1k"),
    ),
    neck=None,
    head=dict(type="mmvisreason.ACNetHead", in_channels=512, height=3),
)
val_evaluator = test_evaluator = [_base_.val_evaluator, dict(type="mmvisreason.LeafUse")]
log_processor = dict(mean_pattern=r".*(loss|time|grad_norm|leaf).*")

# Stage 1 trains the tree at rate 1 and weight decay 5e-6; stage 2 trains all at 0.001 and 5e-4.
_first, _second = 60, 60
custom_hooks = [dict(type="mmvisreason.StagesHook", frozen_epochs=_first)]
find_unused_parameters = True
train_dataloader = dict(batch_size=16)
sync_bn = "torch"  # On eight GPUs, each has only two of those images.
auto_scale_lr = dict(base_batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=1.0, weight_decay=5e-6))
param_scheduler = [
    dict(type="MultiStepLR", milestones=[10, 20, 30, 40], gamma=0.25),
    dict(type="MultiStepLR", milestones=[_first], gamma=0.001 / 0.25**4),
    dict(type="MultiStepLR", milestones=[_first + 30, _first + 40, _first + 50], gamma=0.1),
    dict(type="MultiStepParamScheduler", param_name="weight_decay", milestones=[_first], gamma=100),
]
train_cfg = dict(max_epochs=_first + _second)
