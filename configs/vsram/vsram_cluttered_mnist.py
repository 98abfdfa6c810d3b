# 60×60 scenes. The first glimpse is the whole scene, too coarse to read the digit from.
_base_ = "vsram_mnist.py"


def _dataset(loader):
    steps = loader["dataset"]["pipeline"]
    return dict(
        type="mmvisreason.ClutteredDigits",
        pipeline=[dict(step, scale=(60, 60)) if "scale" in step else step for step in steps],
    )


model = dict(
    backbone=dict(in_features=12 * 12),
    sensor=dict(pixels=12),
    policy=dict(sides=(0.2, 0.5), discount=0.97),
    steps=4,
)
train_dataloader = dict(dataset=_dataset(_base_.train_dataloader))
val_dataloader = test_dataloader = dict(dataset=_dataset(_base_.val_dataloader))
train_cfg = dict(max_epochs=25)
