_base_ = "../_base_/datasets/cub.py"

model = dict(
    type="mmvisreason.VSRAM",
    backbone=dict(
        type="mmvisreason.VGG",
        depth=16,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/vgg16.tv_in1k"),
    ),
    feature_channels=512,
    head=dict(in_channels=512),
    sensor=dict(pixels=224),
    policy=dict(sides=(0.25, 1.0), area_cost=0.1, discount=0.93),
    steps=3,
)
val_evaluator = test_evaluator = [_base_.val_evaluator, dict(type="mmvisreason.GlimpseArea")]
log_processor = dict(mean_pattern=r".*(loss|time|grad_norm|top1|area|reward).*")

train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="Adam", lr=0.003),
    paramwise_cfg=dict(
        custom_keys={"backbone": dict(lr_mult=0.01), "policy.choose": dict(lr_mult=0.1)}
    ),
)
param_scheduler = [dict(type="MultiStepLR", milestones=[100, 150], gamma=0.1)]
train_cfg = dict(max_epochs=200)
