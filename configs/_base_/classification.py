# The classifiers' runtime and loaders. The classes are those of the training data, unless a
# config sets `metainfo = dict(classes=...)`. A `batch_size` that equals the recipe's total,
# `auto_scale_lr.base_batch_size`, is split across the ranks.
_base_ = ["models/classifier.py", "runtime.py"]

default_scope = "mmpretrain"
default_hooks = dict(checkpoint=dict(max_keep_ckpts=3))

train_dataloader = dict(
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="mmvisreason.LabelledImages", split="train"),
)
val_dataloader = test_dataloader = dict(
    batch_size=64,
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="mmvisreason.LabelledImages", split="val", test_mode=True),
)
val_evaluator = test_evaluator = dict(type="Accuracy", topk=(1, 5))

auto_scale_lr = dict(enable=True)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=1e-4))
train_cfg = dict(type="EpochBasedTrainLoop", val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
