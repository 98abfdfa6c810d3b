# The resize is third in the training pipelines and second in the test one: configs edit it there.
_load = dict(type="LoadImageFromFile")
_boxes_and_masks = dict(type="mmvisreason.LoadInstances", with_mask=True)
_resize = dict(type="Resize", scale=(1333, 800), keep_ratio=True)
_flip = dict(type="RandomFlip", prob=0.5)
_pack = dict(type="PackDetInputs")

box_pipeline = [_load, dict(type="LoadAnnotations"), _resize, _flip, _pack]
mask_pipeline = [_load, _boxes_and_masks, _resize, _flip, _pack]
test_pipeline = [_load, _resize, _pack]
