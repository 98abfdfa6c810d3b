"""From the box head's outputs to detections, decoding only the candidates that can matter."""

from typing import Any

import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.utils import ConfigType, InstanceList
from torch import Tensor

from mmvisreason.models.rcnn.batch import Frames, Proposals, unpadded
from mmvisreason.ops import boxes, ragged, transfer
from mmvisreason.ops.nms import suppress

_CANDIDATES_PER_DETECTION = 8


def to_original(bboxes: Tensor, meta: dict[str, Any]) -> Tensor:
    """Map (N, 4) boxes from the network's pixels to those of the image file."""
    scale = tuple(meta.get("scale_factor", (1, 1)))
    return bboxes / transfer.upload(scale * 2, bboxes.device, torch.float32)


@torch.no_grad()
def select_detections(
    proposals: Proposals,
    logits: Tensor,
    deltas: Tensor,
    frames: Frames,
    coder: DeltaXYWHBBoxCoder,
    cfg: ConfigType,
    rescale: bool,
) -> InstanceList:
    """Threshold, suppress within classes and keep the best, as mmdet's `multiclass_nms` does.

    Args:
        proposals: P for each of B images.
        logits: (B × P, classes + 1), with the background last.
        deltas: (B × P, 4 × classes), or (B × P, 4) for all classes.
        cfg: mmdet's `score_thr`, `nms` and `max_per_img`.
        rescale: Whether to return boxes in the pixels of the image file.
    """
    images, classes = len(proposals.boxes), logits.shape[1] - 1
    all_scores = logits.float().softmax(1)[:, :-1].nan_to_num(-1)
    all_scores = torch.where(proposals.valid.view(-1, 1), all_scores, -1).view(images, -1)
    total, by_class = all_scores.shape[1], deltas.shape[1] > 4
    wanted = cfg["max_per_img"] if cfg["max_per_img"] > 0 else total
    count = min(wanted, 100)
    # No box suppresses a better one, so the search can stop once enough have survived.
    while True:
        count = min(total, count * _CANDIDATES_PER_DETECTION)
        scores, index = all_scores.topk(count)
        rois, labels = index // classes, index % classes
        own_deltas = ragged.take(deltas.view(images, -1, 4), index if by_class else rois)
        priors = ragged.take(proposals.boxes, rois)
        bboxes = boxes.decode(priors, own_deltas, coder.means, coder.stds, frames.size[:, None])
        bboxes = frames.to_original(bboxes) if rescale else bboxes
        passing = scores > cfg["score_thr"]
        valid = passing & bboxes.isfinite().all(2)
        spacing = torch.where(valid[..., None], bboxes, 0).amax((1, 2), keepdim=True) + 1
        kept = suppress(bboxes + labels[..., None] * spacing, valid, cfg["nms"]["iou_threshold"])
        if count == total or not transfer.read(((kept.sum(1) < wanted) & passing[:, -1]).any()):
            break
    best = ragged.marked_first(kept, wanted)
    kept, scores, labels = (values.gather(1, best) for values in (kept, scores, labels))
    return unpadded(kept, bboxes=ragged.take(bboxes, best), scores=scores, labels=labels)
