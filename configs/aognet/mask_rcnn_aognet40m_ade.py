_base_ = "mask_rcnn_aognet12m_ade.py"

model = dict(backbone=dict(arch="40m"), neck=dict(in_channels=[224, 448, 896, 1400]))
