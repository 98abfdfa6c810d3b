# The paper's classifier, narrow and from scratch. A crop shows at most 21 pixels beyond its box.
_base_ = "../../../configs/ivr/ivr_r18_coco_small.py"

_steps = [dict(type=name) for name in ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")]

model = dict(
    backbone=dict(
        _delete_=True, type="mmvisreason.ResNet", depth=14, base_channels=8, num_stages=3
    ),
    reasoning=dict(
        residual=False,
        beta=0.5,
        local_module=dict(channels=24, hidden=64),
        global_module=dict(channels=64, hidden=64, bandwidth=50),
    ),
)
train_dataloader = val_dataloader = test_dataloader = dict(
    batch_size=8, dataset=dict(pipeline=_steps)
)
optim_wrapper = dict(
    _delete_=True,
    optimizer=dict(type="AdamW", lr=0.003, weight_decay=0.01),
    clip_grad=dict(max_norm=10),
)
train_cfg = dict(max_epochs=3, val_interval=3)
