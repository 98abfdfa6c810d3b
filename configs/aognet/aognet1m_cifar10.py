_base_ = "aognet1m_cifar100.py"

model = dict(head=dict(num_classes=10))
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/cifar10"))
