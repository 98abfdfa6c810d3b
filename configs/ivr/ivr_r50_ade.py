_base_ = "ivr_r50_coco.py"


def _dataset(split):
    return dict(
        data_root="data/ade",
        ann_file=f"annotations/instances_{split}.json",
        data_prefix=dict(img=split),
    )


model = dict(num_classes=1484)
train_dataloader = dict(dataset=_dataset("train"))
val_dataloader = test_dataloader = dict(dataset=_dataset("val"))
param_scheduler = [_base_.warm_up, dict(type="MultiStepLR", by_epoch=False, milestones=[280_000])]
train_cfg = dict(max_iters=320_000)
