# Fine-grained images at 448 pixels. Stanford Cars, FGVC-Aircraft and class folders differ only in
# where they lie.
_base_ = "../classification.py"

_load = [dict(type="mmvisreason.LoadImage"), dict(type="ResizeEdge", scale=512)]
_augment = [dict(type="RandomCrop", crop_size=448), dict(type="RandomFlip", prob=0.5)]
_centre = dict(type="CenterCrop", crop_size=448)
_pack = dict(type="PackInputs")

model = dict(head=dict(num_classes=200))
train_dataloader = dict(
    dataset=dict(data_root="data/CUB_200_2011", pipeline=[*_load, *_augment, _pack])
)
val_dataloader = test_dataloader = dict(
    batch_size=16, dataset=dict(data_root="data/CUB_200_2011", pipeline=[*_load, _centre, _pack])
)
