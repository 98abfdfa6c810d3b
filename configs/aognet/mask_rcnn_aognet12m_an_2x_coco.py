_base_ = "mask_rcnn_aognet12m_2x_coco.py"

model = dict(backbone=dict(attentive="variation"))
