"""Some stock layers flatten a tensor with ``view``, which fails on our channels-last layout.

Where that tensor is an argument, they get it in the usual layout. Where they compute it
themselves, their weights stay in the usual layout.
"""

import inspect
from functools import wraps
from types import ModuleType
from typing import Any

VIEWED = {  # By module: each function or method, and the argument that it views.
    "mmcv.cnn.bricks.conv_ws": {"conv_ws_2d": "weight", "ConvAWS2d._get_weight": "weight"},
    "mmdet.models.utils.gaussian_target": {"get_topk_from_heatmap": "scores"},
    "mmdet.models.roi_heads.mask_heads.grid_head": {
        "GridHead._predict_by_feat_single": "grid_pred"
    },
}
KEPT = {  # By module: the layer whose weights stay as they are.
    "mmpretrain.models.backbones.vgg": "VGG",
    "mmpretrain.models.backbones.hivit": "PatchEmbed",
}


def _with_contiguous(function: Any, argument: str) -> Any:
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.arguments[argument] = bound.arguments[argument].contiguous()
        return function(*bound.args, **bound.kwargs)

    return call


def _keep_layout(layer: Any) -> None:
    move = layer._apply  # What a parent's `to` calls.
    layer._apply = lambda self, change, recurse=True: move(
        self, lambda tensor: change(tensor).contiguous(), recurse
    )


def repair(module: ModuleType) -> None:
    """Edit one of those modules, before others import from it."""
    if module.__name__ in KEPT:
        _keep_layout(getattr(module, KEPT[module.__name__]))
    for path, argument in VIEWED.get(module.__name__, {}).items():
        owner, _, name = path.rpartition(".")
        holder = getattr(module, owner) if owner else module
        setattr(holder, name, _with_contiguous(getattr(holder, name), argument))
