_base_ = "ade_boxes.py"

train_dataloader = dict(dataset=dict(pipeline=_base_.mask_pipeline))
val_evaluator = test_evaluator = dict(metric=["bbox", "segm"])
