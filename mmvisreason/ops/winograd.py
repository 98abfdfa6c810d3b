"""Wide 3×3 convolutions on a CPU in float32, with a quarter of the multiplications.

This is Winograd's F(4×4, 3×3), from arXiv 1509.09308. cuDNN has its own, and oneDNN none for CPUs.
Results differ from the direct form's by about 1e-5 of the largest.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import forms
from mmvisreason.ops.linear import linear

_MIN_CHANNELS, _MIN_PIXELS = 256, 2000  # Below these, the transforms cost what the products save.
_TILES_AT_ONCE = 1200


def _both_ways(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64, device="cpu")
    return torch.kron(matrix, matrix).float()


# From interpolating at 0, ±1, ±2 and infinity.
_POINTS = (0, 1, -1, 2, -2)
_SCALES = (1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24)
_FROM_KERNEL = _both_ways(
    [*([s * p**n for n in range(3)] for p, s in zip(_POINTS, _SCALES, strict=True)), [0, 0, 1]]
)
_FROM_INPUT = _both_ways(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_TO_OUTPUT = _both_ways([[*(p**n for p in _POINTS), n // 3] for n in range(4)])


def _pays(x: Tensor, weight: Tensor) -> bool:
    if not forms.is_cpu_float32(x) or torch.is_grad_enabled() or x.ndim != 4:
        return False
    return min(weight.shape[:2]) >= _MIN_CHANNELS and x[:, 0].numel() >= _MIN_PIXELS


def conv3x3(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `conv2d(x, weight, bias, padding=1)` for (B, C, H, W) `x`."""
    if not _pays(x, weight):
        return F.conv2d(x, weight, bias, padding=1)
    batch, channels, height, width = x.shape
    down, across = -(-height // 4), -(-width // 4)
    kernels = (_FROM_KERNEL @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, -1, channels)
    padding = (0, 0, 1, 4 * across + 1 - width, 1, 4 * down + 1 - height)
    output = x.new_empty(batch, down, 4, across, 4, len(weight))
    bias = x.new_zeros(()) if bias is None else bias
    rows = max(1, _TILES_AT_ONCE // across)
    groups = (own.split(max(1, rows // down)) for own in (x.permute(0, 2, 3, 1), output))
    for images, result in zip(*groups, strict=True):
        tiles = F.pad(images, padding).unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        targets = result.permute(2, 4, 0, 1, 3, 5).split(rows, 3)
        for part, target in zip(tiles.split(rows, 3), targets, strict=True):
            spectra = (_FROM_INPUT @ part.reshape(36, -1)).view(36, -1, channels)
            products = [linear(*pair, None) for pair in zip(spectra, kernels, strict=True)]
            values = _TO_OUTPUT @ torch.stack(products).flatten(1)
            torch.add(values.view(target.shape), bias, out=target)
    maps = output.view(batch, 4 * down, 4 * across, -1)[:, :height, :width]
    return maps.contiguous().permute(0, 3, 1, 2)
