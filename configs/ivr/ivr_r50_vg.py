_base_ = "ivr_r50_ade.py"

model = dict(num_classes=3993)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/vg"))
val_evaluator = test_evaluator = dict(rounds=False)  # Each would take 16 kB a region.
param_scheduler = [_base_.warm_up, dict(type="MultiStepLR", by_epoch=False, milestones=[500_000])]
train_cfg = dict(max_iters=640_000)
