# The authors' long recipe. The same lines turn any other ImageNet config into it.
_base_ = "aognet12m_an_in1k.py"

model = dict(
    data_preprocessor=dict(num_classes=1000),
    head=dict(loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1, mode="original")),
    train_cfg=dict(augments=dict(type="Mixup", alpha=0.2)),
)
param_scheduler = [_base_.param_scheduler[0], dict(_base_.param_scheduler[1], end=200)]
train_cfg = dict(max_epochs=200)
