"""IVR's crop and paste between boxes and a grid of cells (arXiv 1803.11189, §3.1).

Cell k sits at coordinate k, and a patch's outer samples lie on its box's edges. Both operations
are bilinear resizing, so neither is the other's transpose. Maps are (B, H, W, D), of which each
image owns the top left `extents` (B, 2): its width and height in cells.
"""

import torch
from torch import Tensor

from mmvisreason.ops.sparse_product import SparseMatrix

PATCH = 7  # Samples along each side of a box.
_STRIP_VALUES = 2**24  # How much of the half-pasted patches is held at once.


def hat(distance: Tensor) -> Tensor:
    """Return the weight of linear interpolation at a distance in cells."""
    return (1 - distance.abs()).clamp(min=0)


class Crop:
    """Reads (R, 7, 7, D) patches from maps of `shape` (H, W).

    Args:
        boxes: (R, 4) in cells.
        image: (R,) the image of each box.
        clamp: Samples beyond the grid read its border, and not zero.
    """

    def __init__(
        self, boxes: Tensor, image: Tensor, extents: Tensor, shape: tuple[int, int], clamp: bool
    ) -> None:
        steps = torch.linspace(0, 1, PATCH, dtype=boxes.dtype, device=boxes.device)
        at = torch.lerp(boxes[:, :2, None], boxes[:, 2:, None], steps)  # (R, axis, sample)
        last = extents[image, :, None] - 1
        inside = at.nan_to_num(0).clamp(min=0).minimum(last)
        low = inside.floor()
        shares = torch.stack([1 - (inside - low), inside - low], dim=3)
        if not clamp:
            shares = shares * (at == inside)[..., None]
        cells = torch.stack([low, (low + 1).minimum(last)], dim=3).int()
        lines = (image.int()[:, None, None] * shape[0] + cells[:, 1]) * shape[1]
        rows = lines[:, :, None, :, None] + cells[:, 0, None, :, None, :]
        weights = shares[:, 1, :, None, :, None] * shares[:, 0, None, :, None, :]
        entries = torch.arange(rows.numel() + 1, dtype=torch.int32, device=boxes.device)
        self._entries = entries[:-1] // 4, rows.flatten(), weights.flatten()
        self._bounds = entries[::4].clone()
        self._matrices: dict[int | None, SparseMatrix] = {}

    def __call__(self, maps: Tensor, count: int | None = None) -> Tensor:
        """Read all the boxes' patches, or the first `count`."""
        if count not in self._matrices:
            bags = len(self._bounds) - 1 if count is None else count * PATCH**2
            bag, rows, weights = (part[: 4 * bags] for part in self._entries)
            self._matrices[count] = SparseMatrix(bag, rows, weights, self._bounds[: bags + 1])
        patches = self._matrices[count].times(maps.flatten(0, 2))
        return patches.view(-1, PATCH, PATCH, maps.shape[3])


class Paste:
    """Turns (B, K, 7, 7, D) patches into maps: each cell takes the mean of the boxes over it.

    Args:
        boxes: (B, K, 4) in cells.
        trust: (B, K) weight of each box in the mean, whose divisor is at least 1.
        widen: Give boxes a side of at least one cell. Otherwise one between cells writes nothing.
    """

    def __init__(
        self, boxes: Tensor, trust: Tensor, extents: Tensor, shape: tuple[int, int], widen: bool
    ) -> None:
        low, high = boxes[..., :2], boxes[..., 2:]
        if widen:
            start = ((low + high - 1) / 2).minimum(extents[:, None] - 2).clamp(min=0)
            narrow = high - low < 1
            low, high = torch.where(narrow, start, low), torch.where(narrow, start + 1, high)
        samples = torch.arange(PATCH, device=boxes.device)

        def along(axis: int, length: int) -> tuple[Tensor, Tensor]:
            cells = torch.arange(length, device=boxes.device)
            start, end = low[..., axis, None], high[..., axis, None]
            covered = (cells >= start) & (cells <= end) & (cells < extents[:, axis, None, None])
            at = (PATCH - 1) * (cells - start) / (end - start).clamp(min=1e-12)
            return covered.to(boxes.dtype), hat(at[..., None] - samples) * covered[..., None]

        (columns, across), (lines, down) = along(0, shape[1]), along(1, shape[0])
        self._across = across[:, :, None]  # (B, K, 1, W, 7)
        self._down = (down * trust[..., None, None]).transpose(1, 2)  # (B, H, K, 7)
        coverage = (lines * trust[..., None])[..., None] * columns[:, :, None]
        self._counts = coverage.sum(1).clamp(min=1)[..., None]

    def __call__(self, patches: Tensor) -> Tensor:
        # Widening each patch alone leaves one product over all boxes and patch rows.
        images, _, width, _ = self._counts.shape
        step = max(_STRIP_VALUES // (images * PATCH * width * patches.shape[4]), 1)
        chunks = self._down.split(step, 2), self._across.split(step, 1), patches.split(step, 1)
        total = sum(
            down.flatten(2) @ (across @ own).flatten(1, 2).flatten(2)
            for down, across, own in zip(*chunks, strict=True)
        )
        return torch.as_tensor(total).unflatten(2, (width, -1)) / self._counts
