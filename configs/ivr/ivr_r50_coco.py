# The authors' region classifier and recipe, which is one image a step.
_base_ = ["../_base_/models/resnet.py", "../_base_/datasets/coco_boxes.py", "../_base_/runtime.py"]

model = dict(
    type="mmvisreason.RegionClassifier",
    num_classes=80,
    data_preprocessor=dict(pad_size_divisor=1),
    backbone=dict(strides=(1, 2, 2, 1), norm_cfg=dict(type="BN", requires_grad=False)),
    reasoning=dict(local_module=dict(), global_module=dict()),
)

# The boxes are an input, so they are loaded and resized in testing too.
_train = [
    dict(step, scale=(1000, 600)) if "scale" in step else step for step in _base_.box_pipeline
]
_test = [step for step in _train if step["type"] != "RandomFlip"]
train_dataloader = dict(batch_size=1, dataset=dict(pipeline=_train))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_test))
val_evaluator = test_evaluator = dict(_delete_=True, type="mmvisreason.RegionMetric")

auto_scale_lr = dict(enable=True, base_batch_size=1)
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=5e-4, momentum=0.9, weight_decay=1e-4),
    paramwise_cfg=dict(bias_decay_mult=0, custom_keys={".start": dict(decay_mult=0)}),
)
# The authors have no warm-up. This one is there to lengthen when the batch and the rate grow.
warm_up = dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=100)
param_scheduler = [warm_up, dict(type="MultiStepLR", by_epoch=False, milestones=[320_000, 560_000])]
train_cfg = dict(type="IterBasedTrainLoop", max_iters=720_000, val_interval=40_000)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=40_000, max_keep_ckpts=2))
log_processor = dict(by_epoch=False)
