# The demo's detector, without masks and with the reasoning head.
_base_ = ["../../../configs/rla/mask_rcnn_rla14_scenes.py", "../../../configs/ivr/_head.py"]


def _dataset(steps):
    return dict(pipeline=[dict(s, scale=(224, 64)) if "scale" in s else s for s in steps])


model = dict(
    backbone=dict(base_channels=8),
    neck=dict(in_channels=[32, 64, 128, 256]),
    roi_head=dict(
        type=_base_.ivr_head["type"],
        mask_roi_extractor=None,
        mask_head=None,
        context_size=8,
        reasoning=dict(
            local_module=dict(channels=16, hidden=64, clamp=True, widen=True),
            global_module=dict(channels=64, hidden=64),
        ),
    ),
    train_cfg=dict(rpn_proposal=dict(max_per_img=30), rcnn=dict(sampler=dict(num=16))),
    test_cfg=dict(rpn=dict(max_per_img=30)),
)
train_dataloader = dict(dataset=_dataset(_base_.box_pipeline))
val_dataloader = test_dataloader = dict(batch_size=8, dataset=_dataset(_base_.test_pipeline))
val_evaluator = test_evaluator = dict(metric=["bbox"])
train_cfg = dict(max_epochs=3, val_interval=3)
