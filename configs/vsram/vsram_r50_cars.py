_base_ = "vsram_r50_cub.py"

model = dict(head=dict(num_classes=196))
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(data_root="data/stanford_cars")
)
