"""Non-maximum suppression within groups, such as pyramid levels or classes."""

import torch
import torchvision
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops.transfer import constant

_DECOY = (-3.0, -3.0, -2.0, -2.0)


def grouped_nms(
    boxes: Tensor, scores: Tensor, groups: Tensor, valid: Tensor, threshold: float
) -> list[Tensor]:
    """Suppress boxes that overlap a better one of their group. The host waits once an image.

    Args:
        boxes: (B, N, 4), with no negative coordinate.
        scores: (B, N), not negative.
        groups: (B, N) or (N,) group numbers.
        valid: (B, N) mask of the boxes that take part.
        threshold: The highest IoU that two kept boxes may have; below 1.

    Returns:
        Each image's kept indices, best first.
    """
    boxes = torch.where(valid[..., None], boxes, 0)
    spacing = boxes.amax((1, 2), keepdim=True) + 1
    apart = boxes + groups[..., None] * spacing
    # Filtering would make the host wait again. Instead, every invalid box and one more become
    # the same decoy with the lowest score: exactly one survives, and it comes last.
    valid = F.pad(valid, (0, 1))
    apart = torch.where(
        valid[..., None], F.pad(apart, (0, 0, 0, 1)), constant(_DECOY, boxes.device)
    )
    scores = torch.where(valid, F.pad(scores, (0, 1)), -1)
    return [
        torchvision.ops.nms(*image, threshold)[:-1] for image in zip(apart, scores, strict=True)
    ]
