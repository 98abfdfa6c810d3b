_base_ = "../classification.py"

train_pipeline = [
    dict(type="mmvisreason.LoadImage"),
    dict(type="RandomResizedCrop", scale=224, backend="pillow", interpolation="bilinear"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackInputs"),
]
test_pipeline = [
    dict(type="mmvisreason.LoadImage"),
    dict(type="ResizeEdge", scale=256, backend="pillow", interpolation="bilinear"),
    dict(type="CenterCrop", crop_size=224),
    dict(type="PackInputs"),
]
train_dataloader = dict(dataset=dict(data_root="data/imagenet", pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(
    dataset=dict(data_root="data/imagenet", pipeline=test_pipeline)
)
