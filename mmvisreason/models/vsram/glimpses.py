"""Cut glimpses from a batch of images.

A glimpse is (x, y, s): its centre, from −1 at the image's top left to 1 at its bottom right, and
its side as a share of the image's.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def cut(images: Tensor, glimpses: Tensor, pixels: int, largest: float) -> Tensor:
    """Resample (N, E, 3) ``glimpses`` of (N, C, H, W) ``images`` to (N × E, C, pixels, pixels).

    Points outside an image read 0.

    Args:
        largest: A bound on s. Where it shrinks the image by more than 2, a finer grid is averaged,
            against aliasing. As a bound, it keeps a glimpse independent of the rest of its batch.
    """
    finer = max(math.ceil(largest * max(images.shape[2:]) / pixels / 2 - 1e-6), 1)
    side = pixels * finer
    offsets = torch.arange(1 - side, side, 2, device=images.device, dtype=glimpses.dtype) / side
    x, y = (glimpses[..., :2, None] + glimpses[..., 2:, None] * offsets).unbind(2)
    grid = torch.stack(torch.broadcast_tensors(x[:, :, None, :], y[:, :, :, None]), -1)
    crops = F.grid_sample(images, grid.flatten(1, 2), align_corners=False)
    crops = F.avg_pool2d(crops, finer) if finer > 1 else crops
    return crops.unflatten(2, (-1, pixels)).transpose(1, 2).flatten(0, 1)


def to_boxes(glimpses: Tensor, height: int, width: int) -> Tensor:
    """Turn (..., 3) glimpses into (..., 4) boxes x1, y1, x2, y2 in pixels, without clipping."""
    x, y, side = glimpses.unbind(-1)
    corners = [(x - side, width), (y - side, height), (x + side, width), (y + side, height)]
    return torch.stack([(place + 1) * (length / 2) for place, length in corners], -1)
