"""How the CPU computes what a CUDA kernel would. Most operators are simply their own CPU form."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from tools.simulated_gpu.memory import map_tensors

aten = torch.ops.aten
PRODUCTS = {"mm", "addmm", "_addmm_activation", "bmm", "baddbmm", "mv", "addmv", "dot"}
_HALVES = (torch.float16, torch.bfloat16)


def _widen(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in _HALVES else tensor


def _in_float32(form: Callable[..., Any], *args: Any, out: Any = None, **kwargs: Any) -> Any:
    """CUDA accumulates halves in float32, and many CPUs are slow at them."""
    args = tuple(one for one in args if not isinstance(one, torch.dtype))  # A product's out_dtype.
    result = form(*map_tensors(_widen, args), **kwargs)
    return result if out is None else out.copy_(result)


def _convolution_relu(image: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    *addend, bias, stride, padding, dilation, groups = rest
    result = torch.conv2d(image, weight, bias, stride, padding, dilation, groups)
    if addend:
        result += addend[0] * (1 if addend[1] is None else addend[1])
    return result.relu()


def _lstm_cell(
    inputs: Tensor, hidden: Tensor, cell: Tensor, *biases: Tensor | None
) -> tuple[Tensor, ...]:
    i, f, g, o = (inputs + hidden + sum(bias for bias in biases if bias is not None)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    cell = f * cell + i * g
    return o * cell.tanh(), cell, torch.cat([i, f, g, o], 1)


def _lstm_cell_backward(
    of_hidden: Any, of_cell: Any, before: Tensor, after: Tensor, gates: Tensor, has_bias: bool
) -> tuple[Tensor, ...]:
    i, f, g, o = gates.chunk(4, 1)
    of_hidden, squashed = 0 if of_hidden is None else of_hidden, after.tanh()
    of_cell = of_hidden * o * (1 - squashed**2) + (0 if of_cell is None else of_cell)
    parts = [
        of_cell * g * i * (1 - i),
        of_cell * before * f * (1 - f),
        of_cell * i * (1 - g**2),
        of_hidden * squashed * o * (1 - o),
    ]
    of_gates = torch.cat(parts, 1)
    return of_gates, of_cell * f, of_gates.sum(0)


# SyncBatchNorm's kernels. `x` is (N, C, ...), and each statistic is (C,).


def _spread(statistic: Tensor, x: Tensor) -> Tensor:
    return statistic.view(1, -1, *[1] * (x.ndim - 2))


def _others(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _norm_statistics(x: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(x, _others(x), correction=0)
    return mean, (variance + epsilon).rsqrt()


def _norm_gather(x: Tensor, means: Tensor, scales: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    running_mean, running_variance, momentum, epsilon, counts = rest
    total = counts.float().sum()
    shares = (counts / total)[:, None]
    mean = (means * shares).sum(0)
    variance = ((scales**-2 - epsilon + (means - mean) ** 2) * shares).sum(0)
    if running_mean is not None:
        running_mean.lerp_(mean, momentum)
        running_variance.lerp_(variance * total / (total - 1), momentum)
    return mean, (variance + epsilon).rsqrt()


def _norm_apply(x: Tensor, weight: Any, bias: Any, mean: Tensor, scale: Tensor, _: float) -> Tensor:
    result = (x - _spread(mean, x)) * _spread(scale if weight is None else scale * weight, x)
    return result if bias is None else result + _spread(bias, x)


def _norm_backward_sums(
    gradient: Tensor, x: Tensor, mean: Tensor, scale: Tensor, *_: Any
) -> tuple[Tensor, ...]:
    plain = gradient.sum(_others(x))
    centred = (gradient * (x - _spread(mean, x))).sum(_others(x))
    return plain, centred, centred * scale, plain


def _norm_backward(gradient: Tensor, x: Tensor, mean: Tensor, scale: Tensor, *rest: Any) -> Tensor:
    weight, plain, centred, counts = rest
    total = counts.sum()
    slope = _spread(scale**2 * centred / total, x)
    projected = gradient - _spread(plain / total, x) - (x - _spread(mean, x)) * slope
    return projected * _spread(scale if weight is None else scale * weight, x)


def _embedding_bag(op: Any, *args: Any) -> tuple[Tensor, ...]:
    """The CPU leaves out each index's bag where it can, but CUDA's backward pass needs it."""
    result, _, _, largest = op(*args)
    indices, offsets = args[1:3]
    bags = torch.bucketize(torch.arange(len(indices)), offsets, right=True) - 1
    sizes = offsets.diff(append=offsets.new_tensor([len(indices)]))
    return result, bags, sizes, largest


_CUDA_ONLY: dict[str, Callable[..., Any]] = {
    "cudnn_convolution_relu": _convolution_relu,
    "cudnn_convolution_add_relu": _convolution_relu,
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
    "batch_norm_stats": _norm_statistics,
    "batch_norm_gather_stats_with_counts": _norm_gather,
    "batch_norm_elemt": _norm_apply,
    "batch_norm_backward_reduce": _norm_backward_sums,
    "batch_norm_backward_elemt": _norm_backward,
}


def _batch_norm(op: Any, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    """In evaluation the CPU returns no statistics, and CUDA the running ones."""
    result, mean, scale = op(x, *rest)
    if not mean.numel():
        mean, scale = rest[2], (rest[3] + rest[-1]).rsqrt()
    return result, mean, scale


def _softmax(op: Any, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return op(_widen(x), dim, False)


def _softmax_backward(op: Any, gradient: Tensor, result: Tensor, dim: int, _: Any) -> Tensor:
    return op(gradient, result, dim, result.dtype)


# Each takes the operator and its arguments, and bridges a difference between the two devices.
_ADAPTERS: dict[str, Callable[..., Any]] = {
    "_embedding_bag": _embedding_bag,
    "_embedding_bag_forward_only": _embedding_bag,
    "native_batch_norm": _batch_norm,
    "_softmax": _softmax,
    "_log_softmax": _softmax,
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _softmax_backward,
    "log_sigmoid_backward": lambda op, gradient, x, _: op(gradient, x, (-x.abs()).exp()),
}


@cache
def cpu_form(op: Any) -> Callable[..., Any]:
    """Return the function that does on CPU tensors what ``op`` does on a card."""
    name = op.overloadpacket.__name__
    if name in _CUDA_ONLY:
        return partial(_in_float32, _CUDA_ONLY[name])
    if name in PRODUCTS or name in ("convolution", "convolution_backward"):
        return partial(_in_float32, op.overloadpacket)
    return partial(_ADAPTERS[name], op) if name in _ADAPTERS else op
