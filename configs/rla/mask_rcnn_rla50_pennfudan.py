# A short fine-tuning recipe on small images, which two CPU cores can finish.
_base_ = "mask_rcnn_rla50_coco.py"


def _dataset(split, pipeline):
    return dict(
        data_root="data/pennfudan",
        ann_file=f"annotations/instances_{split}.json",
        data_prefix=dict(img=split),
        pipeline=[dict(step, scale=(400, 256)) if "scale" in step else step for step in pipeline],
    )


model = dict(
    roi_head=dict(bbox_head=dict(num_classes=1), mask_head=dict(num_classes=1)),
    train_cfg=dict(rcnn=dict(sampler=dict(num=128))),
)
train_dataloader = dict(dataset=_dataset("train", _base_.mask_pipeline))
val_dataloader = test_dataloader = dict(dataset=_dataset("val", _base_.test_pipeline))

auto_scale_lr = dict(base_batch_size=2)
optim_wrapper = dict(optimizer=dict(lr=0.005), clip_grad=dict(max_norm=10))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.001, end=50),
    dict(type="MultiStepLR", milestones=[3], gamma=0.1),
]
train_cfg = dict(max_epochs=4, val_interval=4)
default_hooks = dict(logger=dict(interval=10), checkpoint=dict(max_keep_ckpts=1))
