_base_ = "rla101_in1k.py"

model = dict(backbone=dict(eca=True))
