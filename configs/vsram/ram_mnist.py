_base_ = "vsram_mnist.py"

# Six glimpses of 8×8 pixels. Without a cost or a discount, the reward is RAM's 0 or 1, less 1.
model = dict(policy=dict(sides=8 / 28, area_cost=0, discount=1), first_side=8 / 28, steps=6)
