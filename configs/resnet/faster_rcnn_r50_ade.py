_base_ = [
    "../_base_/models/faster_rcnn.py",
    "../_base_/datasets/ade_boxes.py",
    "../_base_/schedules/1x.py",
    "../_base_/runtime.py",
]

model = dict(
    roi_head=dict(bbox_head=dict(num_classes=1484)), test_cfg=dict(rcnn=_base_.many_classes)
)
