_base_ = [
    "../_base_/models/faster_rcnn.py",
    "../_base_/datasets/coco_boxes.py",
    "../_base_/schedules/1x.py",
    "../_base_/runtime.py",
]
