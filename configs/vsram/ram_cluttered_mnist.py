_base_ = "vsram_cluttered_mnist.py"

# After the same first glimpse, 12×12 pixels at the scene's own resolution.
model = dict(policy=dict(sides=12 / 60, area_cost=0, discount=1))
