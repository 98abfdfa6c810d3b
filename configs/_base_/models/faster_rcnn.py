# Faster R-CNN with an FPN and mmdet's settings.
_base_ = "resnet_fpn.py"


def _assigner(positive, negative, low_quality):
    return dict(
        type="MaxIoUAssigner",
        pos_iou_thr=positive,
        neg_iou_thr=negative,
        min_pos_iou=negative,
        match_low_quality=low_quality,
    )


model = dict(
    type="mmvisreason.BatchedRCNN",
    neck=dict(type="mmvisreason.SparseFPN"),
    rpn_head=dict(
        type="mmvisreason.BatchedRPNHead",
        in_channels=256,
        feat_channels=256,
        anchor_generator=dict(
            type="AnchorGenerator", strides=[4, 8, 16, 32, 64], scales=[8], ratios=[0.5, 1.0, 2.0]
        ),
        bbox_coder=dict(type="DeltaXYWHBBoxCoder"),
        loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="L1Loss"),
    ),
    roi_head=dict(
        type="mmvisreason.BatchedRoIHead",
        bbox_roi_extractor=dict(
            type="SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=0),
            featmap_strides=[4, 8, 16, 32],
            out_channels=256,
        ),
        bbox_head=dict(
            type="Shared2FCBBoxHead",
            num_classes=80,
            in_channels=256,
            fc_out_channels=1024,
            bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
            loss_cls=dict(type="CrossEntropyLoss"),
            loss_bbox=dict(type="L1Loss"),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=_assigner(0.7, 0.3, low_quality=True),
            sampler=dict(
                type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=2000, max_per_img=1000, min_bbox_size=0, nms=dict(type="nms", iou_threshold=0.7)
        ),
        rcnn=dict(
            assigner=_assigner(0.5, 0.5, low_quality=False),
            sampler=dict(
                type="RandomSampler", num=512, pos_fraction=0.25, add_gt_as_proposals=True
            ),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=1000, max_per_img=1000, min_bbox_size=0, nms=dict(type="nms", iou_threshold=0.7)
        ),
        rcnn=dict(score_thr=0.05, max_per_img=100, nms=dict(type="nms", iou_threshold=0.5)),
    ),
)
