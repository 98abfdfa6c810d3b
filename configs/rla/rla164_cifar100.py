_base_ = "rla164_cifar10.py"

model = dict(head=dict(num_classes=100))
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/cifar100"))
