# ADE20K as `mmvisreason prepare ade` writes it.
_base_ = "coco_boxes.py"


def _dataset(split):
    return dict(
        data_root="data/ade",
        ann_file=f"annotations/instances_{split}.json",
        data_prefix=dict(img=split),
    )


train_dataloader = dict(dataset=_dataset("train"))
val_dataloader = test_dataloader = dict(dataset=_dataset("val"))

# For a detector's `test_cfg.rcnn`. Rare classes score low, and parts crowd an image.
many_classes = dict(score_thr=0.001, max_per_img=300)
