# mmdet's 1× recipe, for a total batch of 16. A run adapts it to its own batch.
auto_scale_lr = dict(enable=True, base_batch_size=16)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.02, momentum=0.9, weight_decay=1e-4))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.001, end=500),
    dict(type="MultiStepLR", milestones=[8, 11], gamma=0.1),
]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12, val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
