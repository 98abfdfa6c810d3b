"""What both stages do to choose their training examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder, MaxIoUAssigner, RandomSampler
from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor, nn

from mmvisreason.ops import assign, boxes, ragged, sample, transfer


@dataclass(frozen=True)
class Examples:
    """S sampled priors for each of B images, positives first and unfilled slots last.

    Attributes:
        index: (B, S) place among the image's priors, which follow any added objects.
        boxes: (B, S, 4) the priors; empty boxes in unfilled slots.
        valid: (B, S) mask of the filled slots.
        positive: (B, S) mask of the priors that match an object.
        objects: (B, S) index of that object in its image; 0 elsewhere.
        deltas: (B, S, 4) regression targets; 0 where there is no object.
    """

    index: Tensor
    boxes: Tensor
    valid: Tensor
    positive: Tensor
    objects: Tensor
    deltas: Tensor

    def class_weights(self, pos_weight: float) -> Tensor:
        """Return the (B, S) weights of the classification loss, given mmdet's `pos_weight`."""
        weights = self.valid.float()
        return weights.masked_fill(self.positive, pos_weight) if pos_weight > 0 else weights

    def regression_loss(self, loss: nn.Module, deltas: Tensor, count: Tensor) -> Tensor:
        """Sum an L1-like `loss` over the positives of (B × S, 4) `deltas`, divided by `count`."""
        # Given weights, mmdet's L1 losses would read them on the host.
        return loss(deltas * self.positive.view(-1, 1), self.deltas.view(-1, 4), avg_factor=count)


def image_sizes(metas: Sequence[dict[str, Any]], key: str, device: torch.device) -> Tensor:
    """Return the (B, 2) widths and heights of the shape that each image has under `key`."""
    return transfer.upload([(meta[key][1], meta[key][0]) for meta in metas], device, torch.float32)


@torch.no_grad()
def draw_examples(
    priors: Tensor,
    valid: Tensor,
    samples: SampleList,
    assigner: MaxIoUAssigner,
    sampler: RandomSampler,
    coder: DeltaXYWHBBoxCoder,
) -> Examples:
    """Assign and sample the (B, N) `valid` ones of (B, N, 4) priors, by mmdet's settings."""
    objects = [get_box_tensor(image.gt_instances.bboxes).float() for image in samples]
    if assigner.ignore_iof_thr > 0:
        # In an image without objects, mmdet takes even the crowds for background.
        crowds = [
            get_box_tensor(image.ignored_instances.bboxes).float()
            if len(own) and "bboxes" in image.get("ignored_instances", ())
            else own[:0]
            for image, own in zip(samples, objects, strict=True)
        ]
        valid = valid & ~assign.in_crowds(priors, crowds, assigner.ignore_iof_thr)
    low_quality = assigner.min_pos_iou if assigner.match_low_quality else None
    matches = assign.assign(
        priors, valid, objects, assigner.pos_iou_thr, assigner.neg_iou_thr, low_quality
    )
    truth, real = ragged.pad_with_mask(objects)
    if sampler.add_gt_as_proposals:
        themselves = torch.arange(truth.shape[1], device=truth.device)
        matches = torch.cat([torch.where(real, themselves, assign.IGNORED), matches], dim=1)
        priors = torch.cat([truth, priors], dim=1)
    index, matches = sample.sample(matches, sampler.num, int(sampler.num * sampler.pos_fraction))
    valid, positive, matches = matches != assign.IGNORED, matches >= 0, matches.clamp(min=0)
    chosen = torch.where(valid[..., None], ragged.take(priors, index), 0)
    deltas = boxes.encode(chosen, ragged.take(truth, matches), coder.means, coder.stds)
    deltas = torch.where(positive[..., None], deltas, 0)
    return Examples(index, chosen, valid, positive, matches, deltas)
