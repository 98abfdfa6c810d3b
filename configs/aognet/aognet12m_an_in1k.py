_base_ = "_in1k.py"

model = dict(backbone=dict(attentive="variation"))
