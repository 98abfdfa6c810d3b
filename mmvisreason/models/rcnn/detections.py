"""From the box head's outputs to detections, decoding only the candidates that can matter."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.utils import ConfigType, InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmvisreason.models.rcnn.targets import image_sizes
from mmvisreason.ops import boxes, transfer
from mmvisreason.ops.nms import grouped_nms

_CANDIDATES_PER_DETECTION = 8


def to_original(bboxes: Tensor, meta: dict[str, Any]) -> Tensor:
    """Map (N, 4) boxes from the network's pixels to those of the image file."""
    scale = tuple(meta.get("scale_factor", (1, 1)))
    return bboxes / transfer.upload(scale * 2, bboxes.device, torch.float32)


@torch.no_grad()
def select_detections(
    proposals: Sequence[Tensor],
    logits: Tensor,
    deltas: Tensor,
    metas: Sequence[dict[str, Any]],
    coder: DeltaXYWHBBoxCoder,
    cfg: ConfigType,
    rescale: bool,
) -> InstanceList:
    """Threshold, suppress within classes and keep the best, as mmdet's `multiclass_nms` does.

    Args:
        proposals: Each image's (n, 4) boxes, R in all.
        logits: (R, classes + 1), with the background last.
        deltas: (R, 4 × classes), or (R, 4) for all classes.
        cfg: mmdet's `score_thr`, `nms` and `max_per_img`.
        rescale: Whether to return boxes in the pixels of the image file.
    """
    lengths = [len(own) for own in proposals]
    classes = logits.shape[1] - 1
    all_scores = logits.float().softmax(1)[:, :-1].nan_to_num(-1).split(lengths)
    all_deltas = deltas.unflatten(1, (-1, 4)).expand(-1, classes, -1).split(lengths)
    passing = transfer.read(*((scores > cfg["score_thr"]).sum() for scores in all_scores))
    limits = image_sizes(metas, "img_shape", logits.device)
    results = []
    for image, total in enumerate(passing):
        wanted = cfg["max_per_img"] if cfg["max_per_img"] > 0 else total
        count = wanted
        # No box suppresses a better one, so the search can stop once enough have survived.
        while True:
            count = min(total, count * _CANDIDATES_PER_DETECTION)
            scores, index = all_scores[image].flatten().topk(count)
            roi, labels = index // classes, index % classes
            priors, own_deltas = proposals[image][roi], all_deltas[image][roi, labels]
            bboxes = boxes.decode(priors, own_deltas, coder.means, coder.stds, limits[image])
            if rescale:
                bboxes = to_original(bboxes, metas[image])
            kept = _suppress(bboxes, scores, labels, cfg["nms"]["iou_threshold"])[:wanted]
            if len(kept) == wanted or count == total:
                break
        results.append(InstanceData(bboxes=bboxes[kept], scores=scores[kept], labels=labels[kept]))
    return results


def _suppress(bboxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Tensor:
    if not len(bboxes):
        return labels
    finite = bboxes.isfinite().all(1)
    return grouped_nms(bboxes[None], scores[None], labels, finite[None], threshold)[0]
