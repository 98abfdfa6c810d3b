# For two CPU cores and about 1,400 images of 320 pixels: only the last stage of the ResNet trains.
_base_ = "ivr_r50_coco.py"


def _dataset(loader):
    steps = loader["dataset"]["pipeline"]
    return dict(pipeline=[dict(s, scale=(320, 320)) if "scale" in s else s for s in steps])


model = dict(
    backbone=dict(
        type="ResNet",
        depth=18,
        strides=(1, 2, 2, 2),
        frozen_stages=3,
        init_cfg=dict(checkpoint="hf://timm/resnet18.a1_in1k"),
    ),
    clamp=True,
    reasoning=dict(
        residual=True,
        beta=1,
        local_module=dict(channels=48, hidden=256, clamp=True, widen=True),
        global_module=dict(channels=128, hidden=256, bandwidth=25),
    ),
)
train_dataloader = dict(batch_size=8, dataset=_dataset(_base_.train_dataloader))
val_dataloader = test_dataloader = dict(dataset=_dataset(_base_.val_dataloader))

auto_scale_lr = dict(base_batch_size=8)
optim_wrapper = dict(
    _delete_=True,
    optimizer=dict(type="AdamW", lr=5e-4, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.6), fc_cls=dict(lr_mult=6))),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=50),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
train_cfg = dict(_delete_=True, type="EpochBasedTrainLoop", max_epochs=4, val_interval=4)
default_hooks = dict(checkpoint=dict(by_epoch=True, interval=1))
log_processor = dict(by_epoch=True)
