"""Runs mmdet's `FCNMaskHead` for one class a RoI: its targets, loss and pasted masks."""

from typing import Any

import numpy as np
import torch
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.roi_heads import FCNMaskHead
from mmdet.structures import SampleList
from mmdet.utils import ConfigType
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.models.rcnn.detections import to_original
from mmvisreason.models.rcnn.options import Options
from mmvisreason.ops import transfer
from mmvisreason.ops.linear import linear
from mmvisreason.ops.mask_targets import mask_coverage
from mmvisreason.ops.paste import paste_bitmaps, paste_rles
from mmvisreason.ops.rect_masks import rectangles_of

_FORMATS = {"bitmap": paste_bitmaps, "rle": paste_rles}
_HALF = 0.5 - 1e-6  # A bin that is exactly half covered is foreground, whatever the rounding.


def check(
    options: Options, head: FCNMaskHead, train_cfg: ConfigType | None, test_cfg: ConfigType | None
) -> None:
    """Refuse the settings that this module does not implement."""
    options.part("mask_head", head, FCNMaskHead, upsample_method="deconv")
    options.require(head.predictor_cfg["type"] in ("Conv", "Conv2d"), "mask_head.predictor_cfg")
    plain = {"use_mask": True, "class_weight": None, "reduction": "mean"}
    options.part("mask_head.loss_mask", head.loss_mask, CrossEntropyLoss, **plain)
    if train_cfg:
        options.require(isinstance(train_cfg["mask_size"], int), "a pair as mask_size")
    if test_cfg:
        options.require(test_cfg["mask_thr_binary"] > 0, "mask_thr_binary ≤ 0")
        name = test_cfg.get("mask_format", "bitmap")
        if name not in _FORMATS:
            raise InputError(f"test_cfg.rcnn.mask_format is {name!r}. Use 'bitmap' or 'rle'.")


def own_class_logits(head: FCNMaskHead, features: Tensor, labels: Tensor) -> Tensor:
    """Map (R, C, h, w) features to the float32 (R, M, M) logits of each RoI's (R,) label."""
    for conv in head.convs:
        features = conv(features)
    # The deconvolution's stride is its size, so each cell becomes its own block of pixels.
    count, _, height, width = features.shape
    channels, scale = head.upsample.weight.shape[1:3]
    kernel = head.upsample.weight.permute(2, 3, 1, 0).flatten(0, 2)
    cells = features.permute(0, 2, 3, 1).flatten(0, 2)
    pixels = linear(cells, kernel, head.upsample.bias.repeat(scale**2)).relu()
    if head.class_agnostic:
        labels = torch.zeros_like(labels)
    weight = head.conv_logits.weight.flatten(1).index_select(0, labels)
    logits = weight[:, None] @ pixels.view(count, height * width * scale**2, channels).mT
    logits = logits.float() + head.conv_logits.bias.index_select(0, labels)[:, None, None]
    blocks = logits.view(count, height, width, scale, scale)
    return blocks.transpose(2, 3).reshape(count, height * scale, width * scale)


def targets(rois: Tensor, objects: Tensor, samples: SampleList, cfg: ConfigType) -> Tensor:
    """Return the (R, M, M) targets of (R, 5) RoIs, each for one of its image's (R,) `objects`."""
    if any("masks" not in image.gt_instances for image in samples):
        raise InputError("The model has a mask head, but the pipeline lacks with_mask=True.")
    masks = [image.gt_instances.masks for image in samples]
    rects = [own for image in masks for own in rectangles_of(image)]
    firsts = np.cumsum([0, *map(len, masks[:-1])]).tolist()
    layout = [(n, own.width, own.height) for n, own in zip(firsts, masks, strict=True)]
    per_roi = transfer.upload(layout, rois.device)[rois[:, 0].long()]
    owners, canvases = per_roi[:, 0] + objects, per_roi[:, 1:]
    coverage = mask_coverage(rects, rois[:, 1:], owners, canvases, cfg["mask_size"])
    return coverage if cfg.get("soft_mask_target") else (coverage >= _HALF).float()


def loss(head: FCNMaskHead, logits: Tensor, wanted: Tensor) -> Tensor:
    """Return the mean binary cross-entropy; without RoIs, a zero that still has a gradient."""
    total = F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
    return total * (head.loss_mask.loss_weight / max(1, logits.numel()))


def paste(
    results: InstanceData, masks: Tensor, meta: dict[str, Any], cfg: ConfigType, rescale: bool
) -> None:
    """Set `results.masks` from (N, M, M) probabilities, and rescale `results.bboxes` if asked."""
    height, width = meta["ori_shape"][:2]
    if rescale:
        results.bboxes = to_original(results.bboxes, meta)
    else:
        width, height = (
            round(width * meta["scale_factor"][0]),
            round(height * meta["scale_factor"][1]),
        )
    paste_masks = _FORMATS[cfg.get("mask_format", "bitmap")]
    results.masks = paste_masks(masks, results.bboxes, height, width, cfg["mask_thr_binary"])
