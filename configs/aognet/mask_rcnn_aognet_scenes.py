# The demo's detector on a narrow AOGNet, from scratch.
_base_ = "../rla/mask_rcnn_rla14_scenes.py"

_CHANNELS = [32, 64, 128, 128]

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmvisreason.AOGNet",
        channels=_CHANNELS,
        blocks=(1, 1, 1, 1),
        words=(2, 2, 4, 2),
        dropout=(0, 0, 0, 0),
    ),
    neck=dict(in_channels=_CHANNELS),
)
