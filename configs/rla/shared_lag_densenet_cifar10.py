# `sharing="ordinal"` gives Shared-Ordinal, and None the plain DenseNet-BC-100.
_base_ = "rla110_cifar10.py"

model = dict(
    backbone=dict(
        _delete_=True, type="mmvisreason.SharedDenseNet", sharing="lag", out_indices=(-1,)
    ),
    head=dict(in_channels=342),
)
