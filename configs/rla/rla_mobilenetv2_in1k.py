_base_ = "../_base_/datasets/imagenet.py"

model = dict(
    backbone=dict(type="mmvisreason.RLAMobileNetV2", with_hidden=True),
    head=dict(
        in_channels=1280, init_cfg=dict(_delete_=True, type="Normal", layer="Linear", std=0.01)
    ),
)

train_dataloader = dict(batch_size=96)
auto_scale_lr = dict(base_batch_size=96)
optim_wrapper = dict(optimizer=dict(lr=0.045, weight_decay=4e-5))
param_scheduler = [dict(type="ExponentialLR", gamma=0.98)]
train_cfg = dict(max_epochs=400)
