"""The regions of a batch, the grid that lies over their images, and the edges between them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmvisreason.models.rcnn.batch import Frames
from mmvisreason.ops import transfer
from mmvisreason.ops.boxes import iou
from mmvisreason.ops.crop_paste import Crop, Paste

EDGE_TYPES = ("left", "right", "above", "below", "overlap")


def _slots(lengths: Sequence[int], first: int, pitch: int, device: torch.device) -> Tensor:
    """Number each image's rows from `first` on, where an image has `pitch` slots."""
    if len(set(lengths)) == 1:  # Nothing to upload, so this can be compiled.
        every = torch.arange(len(lengths) * pitch, device=device).view(-1, pitch)
        return every[:, first : first + lengths[0]].flatten()
    image, place = np.nonzero(np.arange(max(lengths)) < np.array(lengths)[:, None])
    return transfer.upload(image * pitch + place + first, device)


def _spread(rows: Tensor, slots: Tensor, shape: tuple[int, int]) -> Tensor:
    blank = rows.new_zeros(shape[0] * shape[1], *rows.shape[1:])
    return blank.index_copy_(0, slots, rows).unflatten(0, shape)


class Regions:
    """R regions of B images as rows: first the W writers of all images, then those that only read.

    Layers run on rows, so that no work goes into padding. Where regions meet, `pad` gives each
    image N slots, of which the first K are for its writers.

    Args:
        writers: Each image's (n, 4) boxes that write the memory and send messages, in pixels.
        canvas: A height and a width in pixels that no image exceeds.
        readers: Each image's further boxes.
        trust: (W,) weight of each writer; 1 by default.
        present: (B, K) mask of the writers that are no filling, if some are. Those have no trust.

    Attributes:
        boxes: (R, 4).
        image: (R,) the image of each row.
        trust: (B, K), and 0 in unfilled slots.
    """

    def __init__(
        self,
        writers: Sequence[Tensor],
        frames: Frames,
        canvas: Sequence[int],
        readers: Sequence[Tensor] = (),
        trust: Tensor | None = None,
        present: Tensor | None = None,
    ) -> None:
        self.boxes = torch.cat([*writers, *readers]).detach()
        self.frames, self.canvas, self.present = frames, canvas, present
        self.images, self.has_readers, device = len(writers), len(readers) > 0, self.boxes.device
        writing, reading = ([len(own) for own in part] for part in (writers, readers))
        self.writers, self.writer_slots = sum(writing), max([1, *writing])
        self.slots = self.writer_slots + max([0, *reading])
        self._index = self._writer_index = _slots(writing, 0, self.writer_slots, device)
        if self.has_readers:
            parts = (writing, 0), (reading, self.writer_slots)
            self._index = torch.cat([_slots(*part, self.slots, device) for part in parts])
        self.image = self._index // self.slots
        self.trust = self.pad_writers(self.boxes.new_ones(self.writers) if trust is None else trust)

    def pad(self, rows: Tensor) -> Tensor:
        """Map (R, ...) to (B, N, ...), with zeros in unfilled slots."""
        return _spread(rows, self._index, (self.images, self.slots))

    def pad_writers(self, rows: Tensor) -> Tensor:
        """Map (W, ...) to (B, K, ...)."""
        if self.writers == self.images * self.writer_slots:
            return rows.unflatten(0, (self.images, -1))
        return _spread(rows, self._writer_index, (self.images, self.writer_slots))

    def unpad(self, padded: Tensor) -> Tensor:
        """Undo `pad`."""
        return padded.flatten(0, 1).index_select(0, self._index)


class Grid:
    """Cells of `stride` pixels. Each image has its own number of them, whatever its batch mates.

    Args:
        shape: The (H, W) of the maps; by default enough for the canvas.

    Attributes:
        extents: (B, 2) each image's width and height in cells.
        own: (B, H, W, 1) mask of each image's cells.
    """

    def __init__(self, regions: Regions, stride: int, shape: Sequence[int] | None = None) -> None:
        self._regions, frames = regions, regions.frames
        height, width = shape or [-(-side // stride) for side in regions.canvas]
        self.shape = (height, width)
        self.extents = ((frames.size + (stride - 1)) // stride).to(regions.boxes.dtype)
        self._inside = [
            torch.arange(length, device=self.extents.device) < self.extents[:, axis, None]
            for axis, length in enumerate((width, height))
        ]
        self.own = (self.inside(1)[:, :, None] & self.inside(0)[:, None])[..., None]
        # The authors' boxes end on their last pixel, and mmdet's one pixel of the file later.
        low, high = regions.boxes.chunk(2, dim=1)
        high = (high - frames.scale[regions.image]).maximum(low)
        self._boxes = torch.cat([low, high], dim=1) / stride

    def inside(self, axis: int) -> Tensor:
        """Return the (B, W) mask of each image's columns for axis 0, or (B, H) of its lines."""
        return self._inside[axis]

    def crop(self, clamp: bool) -> Crop:
        """Return the crop of all regions."""
        return Crop(self._boxes, self._regions.image, self.extents, self.shape, clamp)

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
