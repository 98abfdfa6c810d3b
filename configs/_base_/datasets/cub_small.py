# A short recipe for a CPU and a few hundred images: a ResNet-18 at 224 pixels, with a linear head.
_base_ = "cub.py"


def _dataset(loader):
    sizes = ("scale", "crop_size")
    steps = loader["dataset"]["pipeline"]
    return dict(pipeline=[{k: v // 2 if k in sizes else v for k, v in s.items()} for s in steps])


model = dict(
    backbone=dict(
        type="mmdet.ResNet",
        depth=18,
        out_indices=(3,),
        frozen_stages=3,
        norm_eval=True,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k"),
    ),
    head=dict(in_channels=512),
)
train_dataloader = dict(batch_size=16, dataset=_dataset(_base_.train_dataloader))
val_dataloader = test_dataloader = dict(dataset=_dataset(_base_.val_dataloader))

auto_scale_lr = dict(base_batch_size=16)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=0.003, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.05, end=20),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=8, val_interval=100)
randomness = dict(seed=0)
