"""Runs mmdet's `FCNMaskHead` for one class a RoI: its targets, loss and pasted masks."""

from typing import Any, NamedTuple

import torch
from mmcv.cnn import Conv2d, ConvTranspose2d
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.roi_heads import FCNMaskHead
from mmdet.utils import ConfigType
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.models.plain import is_plain
from mmvisreason.models.rcnn.detections import to_original
from mmvisreason.models.rcnn.options import Options
from mmvisreason.models.rcnn.targets import Examples
from mmvisreason.ops import ragged
from mmvisreason.ops.linear import linear
from mmvisreason.ops.mask_targets import MaskBlocks, mask_coverage
from mmvisreason.ops.paste import paste_bitmaps, paste_rles

_FORMATS = {"bitmap": paste_bitmaps, "rle": paste_rles}
_HALF = 0.5 - 1e-6  # A bin that is exactly half covered is foreground, whatever the rounding.


class MaskExamples(NamedTuple):
    """The R slots of a batch that can hold positive RoIs, with the filled ones first.

    Attributes:
        rois: (R, 5) image index and box.
        labels: (R,).
        spans: (R, 4) each RoI's row of `MaskBlocks.spans`.
        edges: Of `MaskBlocks`.
        counts: (2,) the filled slots, and the sum of their masks' numbers of blocks.
    """

    rois: Tensor
    labels: Tensor
    spans: Tensor
    edges: Tensor
    counts: Tensor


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
    if head.class_agnostic:
        labels = torch.zeros_like(labels)
    layers = (
        (head.upsample, (nn.ConvTranspose2d, ConvTranspose2d)),
        (head.conv_logits, (nn.Conv2d, Conv2d)),
    )
    if not all(is_plain(layer, *kinds) for layer, kinds in layers):
        logits = head.conv_logits(head.upsample(features).relu())
        return logits[torch.arange(len(labels), device=labels.device), labels].float()
    # The deconvolution's stride is its size, so each cell becomes its own block of pixels.
    count, _, height, width = features.shape
    channels, scale = head.upsample.weight.shape[1:3]
    kernel = head.upsample.weight.permute(2, 3, 1, 0).flatten(0, 2)
    cells = features.permute(0, 2, 3, 1).flatten(0, 2)
    pixels = linear(cells, kernel, head.upsample.bias.repeat(scale**2)).relu()
    weight = head.conv_logits.weight.flatten(1).index_select(0, labels)
    logits = weight[:, None] @ pixels.view(count, height * width * scale**2, channels).mT
    logits = logits.float() + head.conv_logits.bias.index_select(0, labels)[:, None, None]
    blocks = logits.view(count, height, width, scale, scale)
    return blocks.transpose(2, 3).reshape(count, height * scale, width * scale)


def gather(
    rois: Tensor, examples: Examples, labels: Tensor, masks: MaskBlocks, slots: int
) -> MaskExamples:
    """Move the positives among the (B × S, 5) `rois` of `examples` to the first of `slots`."""
    positive = examples.positive.flatten()
    order = ragged.marked_first(positive, slots)
    by_image = masks.spans.unflatten(0, (len(labels), -1))
    spans = ragged.take(by_image, examples.objects).flatten(0, 1)
    counts = torch.stack([positive.sum(), (spans[:, 1] * positive).sum()])
    labels = labels.flatten() * positive
    return MaskExamples(rois[order], labels[order], spans[order], masks.edges, counts)


def targets(examples: MaskExamples, rois: int, blocks: int, cfg: ConfigType) -> Tensor:
    """Return the (`rois`, M, M) targets. `rois` and `blocks` are at least the examples' counts."""
    spans, boxes = examples.spans[:rois], examples.rois[:rois, 1:]
    coverage = mask_coverage(examples.edges, spans, boxes, cfg["mask_size"], blocks)
    return coverage if cfg.get("soft_mask_target") else (coverage >= _HALF).float()


def loss(head: FCNMaskHead, logits: Tensor, wanted: Tensor, count: Tensor) -> Tensor:
    """Return the mean binary cross-entropy over the first `count` of (R, M, M) `logits`."""
    filled = torch.arange(len(logits), device=logits.device) < count
    shares = filled / (count.clamp(min=1) * (logits.shape[1] * logits.shape[2]))
    weights = shares[:, None, None] * head.loss_mask.loss_weight
    return F.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")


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
