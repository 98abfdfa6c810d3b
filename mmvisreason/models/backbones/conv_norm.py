"""A convolution with its norm, an optional sum and an optional ReLU, in the fastest exact form.

Between calls that need no gradient the folded weights are kept, and on a CPU all four run as one
kernel. A tensor's version counter misses writes through ``.data``, which EMA hooks use. So each
source is watched through a copy-on-write clone: it costs no memory, and any write moves the source
to a new address.
"""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from mmvisreason.models.backbones.folding import fold

_ONEDNN = torch.ops.mkldnn
_NARROW = 16  # Channels.
# `data_ptr` counts as a write, and PyTorch 2.10 lacks `const_data_ptr`.
_address: Any = getattr(Tensor, "const_data_ptr", torch._C._data_address)  # type: ignore[attr-defined]


def _runs_on_onednn(x: Tensor, dtype: torch.dtype) -> bool:
    if not (x.is_cpu and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and _ONEDNN._is_mkldnn_bf16_supported()
    )


def _watch(sources: list[Tensor]) -> list[Tensor]:
    """Return the clones, or none where NumPy, a file or another process shares the memory."""
    storages = [source.untyped_storage() for source in sources]
    if any(not s.resizable() or (s.device.type == "cpu" and s.is_shared()) for s in storages):
        return []
    return [torch._lazy_clone(source.detach()) for source in sources]


class _Convolution:
    """A convolution, with its norm folded in if it can be, split by its two inputs."""

    def __init__(self, x: Tensor, conv: nn.Conv2d, norm: nn.Module, folds: bool = True) -> None:
        weight, self.bias, self.folded = (
            fold(conv, norm) if folds else (conv.weight, conv.bias, False)
        )
        self.padding, self.stride = conv.padding, conv.stride
        self.dilation, self.groups = conv.dilation, conv.groups
        spare = conv.in_channels - x.shape[1]
        self.weights = list(weight.split([x.shape[1], spare], dim=1)) if spare else [weight]

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        stride = self.stride
        if x.is_cpu and x.shape[1] < _NARROW and weight.shape[2:] == (1, 1):
            # oneDNN overruns a buffer in the backward pass of a narrow, strided 1×1 convolution.
            x, stride = x[..., :: stride[0], :: stride[1]], (1, 1)
        return torch.conv2d(x, weight, bias, stride, self.padding, self.dilation, self.groups)

    def __call__(
        self, x: Tensor, side: Tensor | None, norm: nn.Module, residual: Tensor | None, relu: bool
    ) -> Tensor:
        y = self.convolve(x, self.weights[0], self.bias)
        if side is not None:
            y.add_(self.convolve(side, self.weights[1], None))
        y = y if self.folded else norm(y)
        y = y if residual is None else y.add_(residual)
        return y.relu_() if relu else y


class _Kept(_Convolution):
    """The same in ``dtype``, valid for as long as its ``sources`` stay at their addresses."""

    @torch.no_grad()
    def __init__(
        self, x: Tensor, conv: nn.Conv2d, norm: nn.Module, dtype: torch.dtype, sources: list[Tensor]
    ) -> None:
        super().__init__(x, conv, norm)
        layout = torch.channels_last
        self.weights = [
            weight.to(dtype, memory_format=layout, copy=True) for weight in self.weights
        ]
        self.bias = None if self.bias is None else self.bias.to(dtype, copy=True)
        self.dtype, self.fused = dtype, self.folded and _runs_on_onednn(x, dtype)
        self.geometry = (self.padding, self.stride, self.dilation, self.groups)
        self.packed: dict[int, list[Tensor]] = {}
        self.clones = _watch(sources)
        self.made_from = (dtype, *map(_address, self.clones))

    def _packed(self, x: Tensor) -> list[Tensor]:
        """Pack the weights once for each doubling of the map: oneDNN's layout follows its size."""
        images, _, *sides = x.shape
        octave = (sides[0] * sides[1]).bit_length()
        if octave not in self.packed:
            self.packed[octave] = [
                _ONEDNN._reorder_convolution_weight(
                    weight, *self.geometry, (images, weight.shape[1] * self.groups, *sides)
                )
                for weight in self.weights
            ]
        return self.packed[octave]

    def _fuse(self, x: Tensor, layer: tuple, residual: Tensor | None, relu: bool) -> Tensor:
        x = x.to(self.dtype).contiguous(memory_format=torch.channels_last)
        layer, after = (*layer, *self.geometry), "relu" if relu else "none"
        if residual is None:
            return _ONEDNN._convolution_pointwise.default(x, *layer, after, [], "")
        residual = residual.to(self.dtype).contiguous(memory_format=torch.channels_last)
        return _ONEDNN._convolution_pointwise.binary(
            x, residual, *layer, "add", None, after, [], ""
        )

    def __call__(
        self, x: Tensor, side: Tensor | None, norm: nn.Module, residual: Tensor | None, relu: bool
    ) -> Tensor:
        if not self.fused:
            return super().__call__(x, side, norm, residual, relu)
        weights = self._packed(x)
        if side is not None:
            residual = self._fuse(side, (weights[1], None), residual, relu=False)
        return self._fuse(x, (weights[0], self.bias), residual, relu)


_kept: WeakKeyDictionary[nn.Module, _Kept] = WeakKeyDictionary()


def _keep(x: Tensor, conv: Any, norm: Any, others: tuple[Tensor | None, ...]) -> _Kept | None:
    """Return the kept form, renewed if a source has changed, unless this call cannot use it."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or x.is_meta:
        return None
    # Read from the tables: attribute look-ups on modules would cost more than small kernels.
    held = (*conv._parameters.values(), *norm._parameters.values(), *norm._buffers.values())
    sources = [tensor for tensor in held if tensor is not None]
    if norm.training or (
        torch.is_grad_enabled()
        and any(tensor is not None and tensor.requires_grad for tensor in (x, *others, *sources))
    ):
        _kept.pop(conv, None)
        return None
    device, dtype = x.device.type, sources[0].dtype
    if dtype != torch.float64 and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
    kept = _kept.get(conv)
    if kept is None or kept.made_from != (dtype, *map(_address, sources)):
        kept = _kept[conv] = _Kept(x, conv, norm, dtype, sources)
    return kept


def conv_norm(
    x: Tensor,
    conv: nn.Conv2d,
    norm: nn.Module,
    *,
    side: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
    folds: bool = True,
) -> Tensor:
    """Compute ``norm(conv([x, side])) + residual`` for (N, C, H, W) ``x``, then perhaps a ReLU.

    Args:
        side: The input's remaining channels, where ``conv`` has more than C. They are never joined
            to ``x``, and None stands for zeros.
        folds: Fold the norm even where that has to be done anew in each call.
    """
    run = _keep(x, conv, norm, (side, residual)) or _Convolution(x, conv, norm, folds)
    return run(x, side, norm, residual, relu)
