"""Repairs that make the last OpenMMLab releases work on today's PyTorch.

Each runs when its target is first imported. None changes what a stock model computes.
"""

import sys

from mmvisreason.upstream import (
    checkpoint_loader,
    compiled_layout,
    config_bases,
    flat_views,
    mmcv_version,
    multimodal,
    opencv,
)
from mmvisreason.upstream.importing import Fallback, Watcher


def install() -> None:
    """Arm the repairs, and apply those whose targets are already loaded."""
    watcher = Watcher()
    watcher.after("mmengine", config_bases.repair)
    watcher.after("mmengine.runner.checkpoint", checkpoint_loader.repair)
    watcher.after("mmcv.ops", compiled_layout.repair)
    for module in (*flat_views.VIEWED, *flat_views.KEPT):
        watcher.after(module, flat_views.repair)
    watcher.after("mmpretrain.utils.dependency", multimodal.repair)
    watcher.around("cv2", opencv.explained)
    watcher.around("mmdet", mmcv_version.accepted)
    sys.meta_path.insert(0, watcher)
    sys.meta_path.append(Fallback("mmcv._ext", "mmvisreason.upstream.mmcv_ops"))
