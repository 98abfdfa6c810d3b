_base_ = "aognet_v1_cifar10.py"

model = dict(backbone=dict(arch="cifar100_1m"), head=dict(num_classes=100))

train_dataloader = dict(batch_size=128, dataset=dict(data_root="data/cifar100"))
val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/cifar100"))
auto_scale_lr = dict(base_batch_size=128)
optim_wrapper = dict(optimizer=dict(weight_decay=5e-4))
