_base_ = [
    "../_base_/models/mask_rcnn.py",
    "../_base_/datasets/coco_masks.py",
    "../_base_/schedules/1x.py",
    "../_base_/runtime.py",
]
