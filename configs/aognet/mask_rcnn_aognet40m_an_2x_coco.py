_base_ = "mask_rcnn_aognet40m_2x_coco.py"

model = dict(backbone=dict(attentive="variation"))
