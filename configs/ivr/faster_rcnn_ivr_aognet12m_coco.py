_base_ = ["../aognet/faster_rcnn_aognet12m_coco.py", "_head.py"]

model = dict(roi_head=_base_.ivr_head)
