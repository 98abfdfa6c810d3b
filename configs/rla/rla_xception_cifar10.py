_base_ = "rla110_cifar10.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmvisreason.RLAXception",
        stem_stride=1,
        with_hidden=True,
        out_indices=(-1,),
    ),
    head=dict(in_channels=2080),
)
