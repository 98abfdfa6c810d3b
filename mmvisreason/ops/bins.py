"""The weights of aligned RoIAlign, in closed form.

A bin averages bilinear samples on a regular grid, so its weight on a pixel is the product of
one weight for each axis. Along an axis the samples are evenly spaced, and their total weight on
all pixels before a given edge is an arithmetic series. The cost of a weight is therefore the
same for any number of samples.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

_FAR = 1e7
_MIN_STEP = 1e-12


class Bins(NamedTuple):
    """The samples of R RoIs. Each field broadcasts to (R, 2, bins): x, then y."""

    first: Tensor  # Position of a bin's first sample on the map; pixel centres are integers.
    step: Tensor  # Distance between samples.
    count: Tensor  # type: ignore[assignment]  # Samples on the map. Those outside read zero.
    divisor: Tensor  # Samples in all.
    size: Tensor  # Pixels of the map.

    @classmethod
    def of(cls, boxes: Tensor, sizes: Tensor, bins: int, samples: int = 0) -> Self:
        """Divide (R, 4) `boxes` on maps of (R, 2) widths and heights into `bins` × `bins`.

        A bin has `samples` samples an axis. With 0, it has one for each pixel that it spans.
        """
        start, end = (boxes.nan_to_num(0, 0, 0)[..., None] - 0.5).chunk(2, dim=1)
        size = sizes[..., None].float()
        # CUDA divides by a Python number through its reciprocal, which can tip the ceiling.
        span = (end - start) / torch.full_like(start, bins)
        total = torch.full_like(span, samples) if samples else span.ceil().clamp_(min=0)
        divisor = total.clamp(min=1)
        step = (span / divisor).clamp_(min=_MIN_STEP)
        first = start + torch.arange(bins, device=boxes.device) * span + 0.5 * step
        skipped = ((-1 - first) / step).ceil_().clamp_(min=0).minimum(total)
        reached = ((size - first) / step).floor_().add_(1).minimum(total)
        return cls(first + skipped * step, step, (reached - skipped).clamp_(min=0), divisor, size)

    def select(self, index: Tensor) -> "Bins":
        """Return the RoIs at `index`."""
        return Bins(*(field.index_select(0, index) for field in self))

    def footprint(self) -> tuple[Tensor, Tensor]:
        """Return the first pixel that each bin reads and their number, both (R, 2, bins) int32."""
        last = self.first + (self.count - 1) * self.step
        low = self.first.clamp(min=0).floor_().minimum(self.size - 1)
        high = last.clamp_(min=0).floor_().add_(1).minimum(self.size - 1)
        return low.int(), torch.where(self.count > 0, high - low + 1, 0).int()

    def weight_before(self, edges: Tensor) -> Tensor:
        """Sum each bin's weights on the pixels below integer `edges`, (R, 2, bins or 1, E).

        Returns:
            (R, 2, bins, E) sums between 0 and 1.
        """
        first, step, count, divisor, size = (field[..., None] for field in self)
        # Samples beyond the outermost pixel centres read those pixels alone.
        edges = torch.where(edges <= 0, -_FAR, torch.where(edges >= size, _FAR, edges))
        reach = edges - first
        whole = (reach - 1).div_(step).ceil_().clamp_(min=0).clamp_(max=count)
        partial = (reach / step).ceil_().clamp_(min=0).clamp_(max=count).sub_(whole)
        mean_share = reach.addcmul_(torch.add(whole - 0.5, partial, alpha=0.5), step, value=-1)
        return whole.addcmul_(partial, mean_share).div_(divisor)
