# Seven glimpses of 8×8 pixels. Without a cost or a discount, the reward is RAM's 0 or 1, less 1.
_base_ = "vsram_mnist.py"

model = dict(
    core="relu",
    head=dict(in_channels=256),
    steps=7,
    first_side=8 / 28,
    policy=dict(sides=8 / 28, area_cost=0, discount=1, std=0.1, spread=0.45, weight=0.02),
)
optim_wrapper = dict(
    optimizer=dict(lr=0.002, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={"policy.choose": dict(lr_mult=0.1)}),
)
