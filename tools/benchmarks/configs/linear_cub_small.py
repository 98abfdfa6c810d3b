# acnet_r18_cub_small with a pooled linear head. On held-out training images that head does best at
# ten times the tree's rate, so it gets that; the backbone's rate is the same.
_base_ = "../../../configs/_base_/datasets/cub_small.py"

custom_hooks = [dict(type="mmvisreason.StagesHook", frozen_epochs=5)]
find_unused_parameters = True
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=10))))
