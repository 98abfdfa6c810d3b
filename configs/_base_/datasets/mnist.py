_base_ = "../classification.py"

# The resize is for class folders of other sizes.
_load = [dict(type="mmvisreason.LoadImage", grey=True), dict(type="Resize", scale=(28, 28))]

# Black stays 0, which is what a glimpse reads outside the image.
model = dict(data_preprocessor=dict(mean=[0], std=[128]), head=dict(num_classes=10))
train_dataloader = dict(
    dataset=dict(data_root="data/mnist", pipeline=[*_load, dict(type="mmvisreason.PackLabel")])
)
val_dataloader = test_dataloader = dict(
    batch_size=500,
    dataset=dict(
        data_root="data/mnist",
        pipeline=[*_load, dict(type="PackInputs", meta_keys=("sample_idx", "img_path"))],
    ),
)
