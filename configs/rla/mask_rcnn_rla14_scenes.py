# The demo: a narrow Mask R-CNN that learns generated scenes from scratch.
_base_ = "mask_rcnn_rla50_coco.py"

_WIDTH = 32


def _dataset(split, pipeline):
    return dict(
        data_root="work_dirs/demo/scenes",
        ann_file=f"annotations/instances_{split}.json",
        data_prefix=dict(img=split),
        pipeline=[dict(step, scale=(128, 96)) if "scale" in step else step for step in pipeline],
    )


model = dict(
    backbone=dict(
        depth=14,
        base_channels=16,
        hidden_channels=8,
        frozen_stages=-1,
        norm_eval=False,
        init_cfg=None,
    ),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=_WIDTH),
    rpn_head=dict(in_channels=_WIDTH, feat_channels=_WIDTH, anchor_generator=dict(scales=[4])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=_WIDTH),
        bbox_head=dict(num_classes=3, in_channels=_WIDTH, fc_out_channels=128),
        mask_roi_extractor=dict(out_channels=_WIDTH),
        mask_head=dict(num_classes=3, num_convs=2, in_channels=_WIDTH, conv_out_channels=_WIDTH),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=64)),
        rpn_proposal=dict(nms_pre=100, max_per_img=100),
        rcnn=dict(sampler=dict(num=32)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=100, max_per_img=100)),
)
train_dataloader = dict(batch_size=8, dataset=_dataset("train", _base_.mask_pipeline))
val_dataloader = test_dataloader = dict(dataset=_dataset("val", _base_.test_pipeline))

auto_scale_lr = dict(base_batch_size=8)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=0.003, weight_decay=0.01),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=50),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=6, val_interval=6)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=1))
