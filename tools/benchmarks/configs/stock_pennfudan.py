# mmdet's Mask R-CNN R50 under the recipe of `mask_rcnn_rla50_pennfudan`.
_base_ = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"

_root = "{{$PENNFUDAN:data/pennfudan}}"


def _dataset(split, pipeline):
    return dict(
        data_root=_root,
        ann_file=f"annotations/instances_{split}.json",
        data_prefix=dict(img=split),
        metainfo=dict(classes=["person"]),
        pipeline=[
            dict(step, scale=(400, 256)) if step["type"] == "Resize" else step for step in pipeline
        ],
    )


model = dict(
    backbone=dict(init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")),
    roi_head=dict(bbox_head=dict(num_classes=1), mask_head=dict(num_classes=1)),
    train_cfg=dict(rcnn=dict(sampler=dict(num=128))),
)
train_dataloader = dict(dataset=_dataset("train", _base_.train_pipeline))
val_dataloader = dict(dataset=_dataset("val", _base_.test_pipeline))
val_evaluator = dict(ann_file=f"{_root}/annotations/instances_val.json")
train_cfg = dict(max_epochs=4, val_interval=4)
optim_wrapper = dict(optimizer=dict(lr=0.005), clip_grad=dict(max_norm=10))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=50),
    dict(type="MultiStepLR", milestones=[3], gamma=0.1),
]
default_hooks = dict(checkpoint=dict(interval=4))
