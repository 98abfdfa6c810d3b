"""Keep a folded convolution between calls that need no gradient, in the form that runs fastest.

A tensor's version counter misses writes through ``.data``, which EMA hooks use. So each source is
watched through a copy-on-write clone: it costs no memory, and any write moves the source to a new
address.
"""

from typing import Any

import torch
from torch import Tensor, nn

from mmvisreason.models.backbones.folding import fold

_ONEDNN = torch.ops.mkldnn
_address = Tensor.const_data_ptr  # type: ignore[attr-defined]  # `data_ptr` would count as a write.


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


class PackedConv:
    """Computes ``norm(conv(x))``, then an optional sum and ReLU: on a CPU, in one kernel."""

    def __init__(self) -> None:
        self.clones: list[Tensor] = []
        self.made_from: tuple = ()

    def __reduce__(self) -> Any:
        return type(self), ()  # A copy starts empty, since oneDNN's tensors cannot be copied.

    def ready(self, x: Tensor, conv: Any, norm: Any, residual: Tensor | None) -> bool:
        """Tell whether this call can use kept weights, and renew them if a source has changed."""
        if norm.training or torch.compiler.is_compiling() or torch.jit.is_tracing() or x.is_meta:
            return False
        # Read from the tables: attribute look-ups on modules would cost more than small kernels.
        held = (*conv._parameters.values(), *norm._parameters.values(), *norm._buffers.values())
        sources = [tensor for tensor in held if tensor is not None]
        if torch.is_grad_enabled() and any(
            tensor is not None and tensor.requires_grad for tensor in (x, residual, *sources)
        ):
            return False
        device, dtype = x.device.type, sources[0].dtype
        if dtype != torch.float64 and torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
        made_from = (dtype, *map(_address, sources))
        if made_from != self.made_from:
            self._pack(x, conv, norm, dtype)
            self.clones = _watch(sources)
            self.made_from = (dtype, *map(_address, self.clones))
        return True

    @torch.no_grad()
    def _pack(self, x: Tensor, conv: nn.Conv2d, norm: nn.Module, dtype: torch.dtype) -> None:
        weight, bias, self.folded = fold(conv, norm)
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.weight = weight.to(dtype, memory_format=torch.channels_last, copy=True)
        self.bias = None if bias is None else bias.to(dtype, copy=True)
        self.fused = self.folded and _runs_on_onednn(x, dtype)
        if self.fused:
            self.weight = _ONEDNN._reorder_convolution_weight(self.weight, *self.geometry, x.shape)

    def __call__(self, x: Tensor, norm: nn.Module, residual: Tensor | None, relu: bool) -> Tensor:
        """Run on (N, C, H, W) ``x``, after ``ready``."""
        if not self.fused:
            padding, stride, dilation, groups = self.geometry
            y = torch.conv2d(x, self.weight, self.bias, stride, padding, dilation, groups)
            return finish(y if self.folded else norm(y), residual, relu)
        dtype, after = self.made_from[0], "relu" if relu else "none"
        layer = (self.weight, self.bias, *self.geometry)
        x = x.to(dtype).contiguous(memory_format=torch.channels_last)
        if residual is None:
            return _ONEDNN._convolution_pointwise.default(x, *layer, after, [], "")
        residual = residual.to(dtype).contiguous(memory_format=torch.channels_last)
        return _ONEDNN._convolution_pointwise.binary(
            x, residual, *layer, "add", None, after, [], ""
        )


def finish(y: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    """Add ``residual`` to ``y`` and apply the ReLU, both in place and both optional."""
    y = y if residual is None else y.add_(residual)
    return y.relu_() if relu else y
