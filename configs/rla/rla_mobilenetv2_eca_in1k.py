_base_ = "rla_mobilenetv2_in1k.py"

model = dict(backbone=dict(eca=True))
