# The classes are those of the training file, unless a config sets `metainfo = dict(classes=...)`.
_base_ = "pipelines.py"


def _dataset(split, **more):
    return dict(
        type="mmvisreason.CocoDataset",
        data_root="data/coco",
        ann_file=f"annotations/instances_{split}.json",
        data_prefix=dict(img=split),
        **more,
    )


train_dataloader = dict(
    batch_size=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="AspectRatioBatchSampler"),
    dataset=_dataset(
        "train2017",
        filter_cfg=dict(filter_empty_gt=True, min_size=32),
        pipeline=_base_.box_pipeline,
    ),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=_dataset("val2017", test_mode=True, pipeline=_base_.test_pipeline),
)
val_evaluator = dict(type="mmvisreason.CocoMetric", metric=["bbox"])
test_dataloader = val_dataloader
test_evaluator = val_evaluator
