"""What both stages do to choose their training examples."""

from dataclasses import dataclass

import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder, MaxIoUAssigner, RandomSampler
from torch import Tensor, nn

from mmvisreason.models.rcnn.batch import Truth
from mmvisreason.ops import assign, boxes, ragged, sample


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


def ignores_crowds(*assigners: MaxIoUAssigner) -> bool:
    """Tell whether any of `assigners` needs the crowd boxes."""
    return any(assigner.ignore_iof_thr > 0 for assigner in assigners)


def most_positives(sampler: RandomSampler) -> int:
    """Return how many of an image's first slots can hold positives."""
    return int(sampler.num * sampler.pos_fraction)


@torch.no_grad()
def draw_examples(
    priors: Tensor,
    valid: Tensor,
    truth: Truth,
    assigner: MaxIoUAssigner,
    sampler: RandomSampler,
    coder: DeltaXYWHBBoxCoder,
) -> Examples:
    """Assign and sample the (B, N) `valid` ones of (B, N, 4) priors, by mmdet's settings."""
    objects, real = truth.boxes, truth.labels >= 0
    if truth.crowds is not None and ignores_crowds(assigner):
        valid = valid & ~assign.in_crowds(priors, truth.crowds, assigner.ignore_iof_thr)
    low_quality = assigner.min_pos_iou if assigner.match_low_quality else None
    thresholds = assigner.pos_iou_thr, assigner.neg_iou_thr, low_quality
    matches = assign.assign(priors, valid, objects, real, *thresholds)
    if sampler.add_gt_as_proposals:
        themselves = torch.arange(objects.shape[1], device=objects.device)
        matches = torch.cat([torch.where(real, themselves, assign.IGNORED), matches], dim=1)
        priors = torch.cat([objects, priors], dim=1)
    index, matches = sample.sample(matches, sampler.num, most_positives(sampler))
    valid, positive, matches = matches != assign.IGNORED, matches >= 0, matches.clamp(min=0)
    chosen = ragged.take(priors, index).masked_fill_(~valid[..., None], 0)
    deltas = boxes.encode(chosen, ragged.take(objects, matches), coder.means, coder.stds)
    deltas.masked_fill_(~positive[..., None], 0)
    return Examples(index, chosen, valid, positive, matches, deltas)
