_base_ = "../classification.py"

# The resize is for class folders of other sizes.
_load = [dict(type="mmvisreason.LoadImage"), dict(type="Resize", scale=(32, 32))]
_augment = [dict(type="RandomCrop", crop_size=32, padding=4), dict(type="RandomFlip", prob=0.5)]
_pack = dict(type="PackInputs", meta_keys=("sample_idx", "img_path"))

# CIFAR-100's statistics serve both data sets.
model = dict(
    data_preprocessor=dict(mean=[129.31, 124.11, 112.40], std=[68.21, 65.41, 70.41]),
    head=dict(num_classes=10),
)
train_dataloader = dict(dataset=dict(data_root="data/cifar10", pipeline=[*_load, *_augment, _pack]))
val_dataloader = test_dataloader = dict(
    dataset=dict(data_root="data/cifar10", pipeline=[*_load, _pack])
)
