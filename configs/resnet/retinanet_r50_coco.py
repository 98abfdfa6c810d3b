_base_ = [
    "../_base_/models/retinanet.py",
    "../_base_/datasets/coco_boxes.py",
    "../_base_/schedules/1x.py",
    "../_base_/runtime.py",
]

optim_wrapper = dict(optimizer=dict(lr=0.01))
