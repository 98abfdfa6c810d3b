"""The regions of a batch, the grid that lies over their images, and the edges between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmvisreason.ops import transfer
from mmvisreason.ops.boxes import iou
from mmvisreason.ops.crop_paste import Crop, Paste

EDGE_TYPES = ("left", "right", "above", "below", "overlap")


def _places(lengths: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Return the image of each row, and its place in that image."""
    return np.nonzero(np.arange(max(lengths)) < np.array(lengths)[:, None])


def _spread(rows: Tensor, slots: Tensor, shape: tuple[int, int]) -> Tensor:
    blank = rows.new_zeros(shape[0] * shape[1], *rows.shape[1:])
    return blank.index_copy(0, slots, rows).unflatten(0, shape)


class Regions:
    """R regions of B images as rows: first the W writers of all images, then those that only read.

    Layers run on rows, so that no work goes into padding. Where regions meet, `pad` gives each
    image N slots, of which the first K are for its writers.

    Args:
        writers: Each image's (n, 4) boxes that write the memory and send messages, in pixels.
        metas: Each image's `img_shape`, and `scale_factor` if it was resized.
        readers: Each image's further boxes.
        trust: (W,) weight of each writer; 1 by default.

    Attributes:
        boxes: (R, 4).
        image: (R,) the image of each row.
        trust: (B, K), and 0 in unfilled slots.
    """

    def __init__(
        self,
        writers: Sequence[Tensor],
        metas: Sequence[dict[str, Any]],
        readers: Sequence[Tensor] = (),
        trust: Tensor | None = None,
    ) -> None:
        self.boxes = torch.cat([*writers, *readers]).detach()
        self.metas, self.has_readers = metas, bool(readers)
        image, place = _places([len(own) for own in writers])
        self.writers, self.writer_slots = len(image), int(place.max(initial=0)) + 1
        self._writer_index = self.upload(image * self.writer_slots + place)
        if readers:
            more_image, more_place = _places([len(own) for own in readers])
            image = np.concatenate([image, more_image])
            place = np.concatenate([place, more_place + self.writer_slots])
        self.slots = int(place.max(initial=0)) + 1
        self.image, self._index = self.upload(image), self.upload(image * self.slots + place)
        self.trust = self.pad_writers(self.boxes.new_ones(self.writers) if trust is None else trust)

    def upload(self, values: Any, dtype: torch.dtype | None = None) -> Tensor:
        """Copy numbers to the regions' device."""
        return transfer.upload(values, self.boxes.device, dtype)

    def pad(self, rows: Tensor) -> Tensor:
        """Map (R, ...) to (B, N, ...), with zeros in unfilled slots."""
        return _spread(rows, self._index, (len(self.metas), self.slots))

    def pad_writers(self, rows: Tensor) -> Tensor:
        """Map (W, ...) to (B, K, ...)."""
        return _spread(rows, self._writer_index, (len(self.metas), self.writer_slots))

    def unpad(self, padded: Tensor) -> Tensor:
        """Undo `pad`."""
        return padded.flatten(0, 1).index_select(0, self._index)


class Grid:
    """Cells of `stride` pixels. Each image has its own number of them, whatever its batch mates.

    Args:
        shape: The (H, W) of the maps; by default just enough for every image.

    Attributes:
        extents: (B, 2) each image's width and height in cells.
        own: (B, H, W, 1) mask of each image's cells, or None if all fill the map.
    """

    def __init__(self, regions: Regions, stride: int, shape: Sequence[int] | None = None) -> None:
        self._regions, dtype = regions, regions.boxes.dtype
        sizes = [tuple(-(-side // stride) for side in m["img_shape"][:2]) for m in regions.metas]
        height, width = shape or map(max, zip(*sizes, strict=True))
        self.shape = (height, width)
        self.extents = regions.upload([size[::-1] for size in sizes], dtype)
        self.own: Tensor | None = None
        if set(sizes) != {self.shape}:
            self.own = (self.inside(1)[:, :, None] & self.inside(0)[:, None])[..., None]
        # The authors' boxes end on their last pixel, and mmdet's one pixel of the file later.
        pixel = regions.upload([m.get("scale_factor", (1, 1)) for m in regions.metas], dtype)
        low, high = regions.boxes.chunk(2, dim=1)
        self._boxes = torch.cat([low, (high - pixel[regions.image]).maximum(low)], dim=1) / stride

    def inside(self, axis: int) -> Tensor:
        """Return the (B, W) mask of each image's columns for axis 0, or (B, H) of its lines."""
        cells = torch.arange(self.shape[1 - axis], device=self.extents.device)
        return cells < self.extents[:, axis, None]

    def crop(self, clamp: bool, rows: int | None = None) -> Crop:
        """Return the crop of all regions, or of the first `rows`."""
        image = self._regions.image[:rows]
        return Crop(self._boxes[:rows], image, self.extents, self.shape, clamp)

    def paste(self, widen: bool) -> Paste:
        """Return the writers' paste."""
        regions = self._regions
        boxes = regions.pad_writers(self._boxes[: regions.writers])
        return Paste(boxes, regions.trust, self.extents, self.shape, widen)


def region_edges(regions: Regions, bandwidth: float) -> Tensor:
    """Return the (B, N, K, 5) weights with which each region hears each writer.

    A direction's weight falls by e for each `bandwidth` pixels of gap between the boxes, and
    overlap is IoU. Sums over the writers are capped at 1, not set to 1, which would lose the
    distance of a lone neighbour. Beside readers, a writer hears itself, as a reader with its
    box would.
    """
    boxes = regions.pad(regions.boxes)
    senders = boxes[:, : regions.writer_slots]
    (low, high), (their_low, their_high) = (
        b.chunk(2, dim=3) for b in (boxes[:, :, None], senders[:, None])
    )
    gap = (their_low - high).maximum(low - their_high).clamp(min=0).norm(dim=3, keepdim=True)
    shift = (their_low + their_high) - (low + high)
    directions = torch.stack([shift < 0, shift > 0], dim=4).flatten(3)
    overlap = iou(boxes, senders)
    if not regions.has_readers:
        overlap.diagonal(dim1=1, dim2=2).zero_()
    edges = torch.cat([directions * (-gap / bandwidth).exp(), overlap[..., None]], dim=3)
    edges = edges * regions.trust[:, None, :, None]
    return edges / edges.sum(2, keepdim=True).clamp(min=1)
