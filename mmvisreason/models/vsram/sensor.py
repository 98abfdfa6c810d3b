"""Cut glimpses from a batch of images, and turn them into feature vectors.

A glimpse is (x, y, s): its centre, from −1 at the image's top left to 1 at its bottom right, and
its side as a share of the image's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvisreason.errors import InputError

Extractor = Callable[[Tensor], Tensor]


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


@dataclass(frozen=True)
class Sensor:
    """How glimpses reach the extractor.

    Args:
        pixels: The side to which every glimpse is resized.
        scales: RAM's retina: this many concentric squares, each twice as wide as the last, are
            stacked as channels.
        native_step: If given, a glimpse of side s has s × ``pixels`` pixels, rounded to a multiple
            of this, and so costs in proportion to its area. Each size runs as one batch.
    """

    pixels: int
    scales: int = 1
    native_step: int | None = None

    def __post_init__(self) -> None:
        step = 1 if self.native_step is None else self.native_step
        counts = (self.pixels, self.scales, step)
        if any(type(count) is not int or count < 1 for count in counts) or self.pixels % step:
            raise InputError(
                f"model.sensor is {self}. Make each a whole number above 0, and `pixels` a "
                "multiple of `native_step`."
            )

    def snap(self, glimpses: Tensor) -> Tensor:
        """Round the sides of (..., 3) glimpses to those that can be read."""
        if self.native_step is None:
            return glimpses
        levels = self.pixels // self.native_step
        sides = (glimpses[..., 2:] * levels).round().clamp_min(1) / levels
        return torch.cat([glimpses[..., :2], sides], -1)

    def _retina(self, images: Tensor, glimpses: Tensor, pixels: int, largest: float) -> Tensor:
        squares = [cut(images, glimpses, pixels, largest)]
        for scale in range(1, self.scales):
            wider = torch.cat([glimpses[..., :2], glimpses[..., 2:] * 2**scale], -1)
            squares.append(cut(images, wider, pixels, largest * 2**scale))
        return torch.cat(squares, 1).contiguous(memory_format=torch.channels_last)

    def read(self, extract: Extractor, images: Tensor, glimpses: Tensor, largest: float) -> Tensor:
        """Return the (N × E, F) features of (N, E, 3) snapped glimpses, no wider than ``largest``.

        At native size, the host waits for the device once, to learn the sizes.
        """
        if self.native_step is None:
            return extract(self._retina(images, glimpses, self.pixels, largest))
        episodes, glimpses = glimpses.shape[1], glimpses.flatten(0, 1)
        sides, order = (glimpses[:, 2] * self.pixels).round().long().sort(stable=True)
        sizes, counts = sides.cpu().unique_consecutive(return_counts=True)
        features = [
            extract(
                self._retina(
                    images[group // episodes], glimpses[group, None], size, size / self.pixels
                )
            )
            for size, group in zip(sizes.tolist(), order.split(counts.tolist()), strict=True)
        ]
        return torch.cat(features)[order.argsort()]
