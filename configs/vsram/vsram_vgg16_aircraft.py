_base_ = "vsram_vgg16_cub.py"

model = dict(head=dict(num_classes=100))
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(data_root="data/fgvc-aircraft-2013b")
)
