"""Large linear layers, on the fastest kernel at hand.

PyTorch gives a CPU's float32 matrix products to MKL and its convolutions to oneDNN. Only oneDNN
uses an AMD processor's AVX-512, and is then twice as fast. So with AVX-512 a product runs as a 1×1
convolution. Without it, that is slower.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import forms

_DILATION = [2, 2]  # Changes nothing in a 1×1 kernel, but keeps a single thread on oneDNN.
_FEW_ROWS = 8
_PAYS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_LARGE = 2**16  # Weights.


def _suits_convolution(x: Tensor) -> bool:
    return forms.is_cpu_float32(x) and x.numel() > 0 and _PAYS


def _as_map(rows: Tensor) -> Tensor:
    return rows.reshape(1, len(rows), 1, -1).permute(0, 3, 1, 2)


def _as_rows(column: Tensor) -> Tensor:
    return column.permute(0, 2, 3, 1).flatten(0, 2)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Map (..., I) `x` by an (O, I) weight and an (O,) bias to (..., O)."""
    if not _suits_convolution(x) or weight.numel() < _LARGE:
        return F.linear(x, weight, bias)
    if x.ndim != 2:
        return linear(x.reshape(-1, x.shape[-1]), weight, bias).reshape(*x.shape[:-1], -1)
    if len(x) * _FEW_ROWS < len(weight):  # oneDNN repacks its kernel, so give it the smaller side.
        product = linear(weight, x, None).T.contiguous()
        return product if bias is None else product + bias
    return _as_rows(F.conv2d(_as_map(x), weight[..., None, None], bias, dilation=_DILATION))


def linear_backward(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gradients of `linear` by `x` and by `weight`, given its (N, O) `grad`."""
    if not _suits_convolution(x):
        return grad @ weight, grad.T @ x
    settings = (None, [1, 1], [0, 0], _DILATION, False, [0, 0], 1, [True, True, False])
    grad_x, grad_weight, _ = torch.ops.aten.convolution_backward(
        _as_map(grad), _as_map(x), weight[..., None, None], *settings
    )
    return _as_rows(grad_x), grad_weight.flatten(1)
