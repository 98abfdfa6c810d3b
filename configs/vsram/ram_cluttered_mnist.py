_base_ = "vsram_cluttered_mnist.py"

model = dict(policy=dict(sides=0.4, area_cost=0, discount=1))
