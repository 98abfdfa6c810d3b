_base_ = "_in1k.py"

model = dict(backbone=dict(arch="40m"), head=dict(in_channels=1400))

train_dataloader = dict(batch_size=1024)
auto_scale_lr = dict(base_batch_size=1024)
optim_wrapper = dict(optimizer=dict(lr=0.4, nesterov=True))
