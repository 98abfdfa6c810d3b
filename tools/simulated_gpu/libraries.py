"""Stand-ins for the CUDA kernels whose host code cannot run against the stub.

cuDNN's only allocate their results. Those that read a kernel's result on the host, to size their
own, compute it on the CPU. The launches of both are estimates, from reading torch's source.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame

from tools.simulated_gpu.counting import launch
from tools.simulated_gpu.dry import taped
from tools.simulated_gpu.memory import alias, map_tensors, on_host, tensors_in
from tools.simulated_gpu.runtime import state

aten = torch.ops.aten
# The launches and waits of each operator that reads a result on the host.
READERS = {
    "aten::nonzero": (4, 1),
    "aten::masked_select": (5, 1),
    "aten::_unique": (8, 1),
    "aten::_unique2": (8, 1),
    "aten::unique_dim": (8, 1),
    "aten::unique_consecutive": (4, 1),
    "aten::equal": (2, 1),
    "aten::bincount": (4, 2),
    "aten::isin.Tensor_Tensor": (4, 0),
    "torchvision::nms": (14, 1),
}
_REPEATS = (6, 1)
_CUDNN = torch._C._ConvBackend.Cudnn  # type: ignore[attr-defined]
CUDA = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
_libraries = {name: torch.library.Library(name, "IMPL") for name in ("aten", "torchvision")}


def hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Do what ``torch.compiler.disable`` does, without the seconds that importing Dynamo takes."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))


def _replace(name: str, kernel: Callable[..., Any]) -> None:
    namespace, operator = name.split("::")
    hide_from_dynamo(getattr(kernel, "func", kernel))
    with warnings.catch_warnings(action="ignore"):  # That it overrides one.
        _libraries[namespace].impl(operator, kernel, "CUDA")


def _check(first: Tensor, *others: Tensor | None) -> None:
    for other in others:
        if other is not None and (other.device != first.device or other.dtype != first.dtype):
            raise RuntimeError(
                f"cuDNN needs one device and type, not {first.dtype} on {first.device} "
                f"and {other.dtype} on {other.device}"
            )


def _layout(image: Tensor, weight: Tensor) -> torch.memory_format:
    return torch._C._conv_determine_backend_memory_format(image, weight, _CUDNN)


def _convolved(
    image: Tensor,
    weight: Tensor,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool = False,
    extra: Sequence[int] = (0,),
) -> Tensor:
    """Allocate the result of a convolution."""
    given, shape = image.shape, weight.shape
    if given[1] != (shape[0] if transposed else shape[1] * groups):
        raise RuntimeError(f"A weight of {shape} in {groups} groups does not fit {given}")
    size = [given[0], shape[1] * groups if transposed else shape[0]]
    for at, (n, k) in enumerate(zip(given[2:], shape[2:], strict=True)):
        step = stride[at % len(stride)]
        loss = dilation[at % len(dilation)] * (k - 1) + 1 - 2 * padding[at % len(padding)]
        size.append(
            (n - 1) * step + loss + extra[at % len(extra)] if transposed else (n - loss) // step + 1
        )
    layout = _layout(image, weight)
    return torch.empty(size, dtype=image.dtype, device=image.device, memory_format=layout)


def _convolution(image: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    stride, padding, dilation, transposed, extra, groups = geometry
    _check(image, weight, bias)
    launch(1 + (bias is not None))  # torch adds the bias in a kernel of its own.
    return _convolved(image, weight, stride, padding, dilation, groups, transposed, extra)


def _fused_convolution(image: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    _check(image, weight, *tensors_in(rest))
    launch()
    return _convolved(image, weight, *rest[-4:])


def _convolution_backward(
    gradient: Tensor, image: Tensor, weight: Tensor, *rest: Any
) -> tuple[Tensor | None, ...]:
    _check(gradient, image, weight)
    wanted, layout = rest[-1], _layout(image, weight)
    launch(sum(wanted))
    return (
        torch.empty_like(image, memory_format=layout) if wanted[0] else None,
        torch.empty_like(weight, memory_format=layout) if wanted[1] else None,
        gradient.new_empty(gradient.shape[1]) if wanted[2] else None,
    )


def _batch_norm(image: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return *aten.native_batch_norm(image, *rest), image.new_empty(0, dtype=torch.uint8)


def _batch_norm_backward(image: Tensor, gradient: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    *statistics, epsilon, _ = rest
    return aten.native_batch_norm_backward(gradient, image, *statistics, True, epsilon, [True] * 3)


def _read_on_host(op: Any, cost: tuple[int, int], *args: Any, **kwargs: Any) -> Any:
    tensors = tensors_in(args)
    device = tensors[0].device
    if any(tensor.device != device for tensor in tensors):
        raise RuntimeError(f"{op}: Expected all tensors to be on the same device")
    launch(*cost)

    def values_of(tensor: Tensor) -> Tensor:
        return torch.zeros_like(tensor, device="cpu") if state.dry else on_host(tensor)

    def upload(values: Tensor) -> Tensor:
        result = torch.empty_like(values, device=device)
        if not state.dry:
            alias(result).copy_(values)
        return result

    return map_tensors(
        upload, taped(op.name(), lambda: op(*map_tensors(values_of, args), **kwargs))
    )


def _replace_readers(namespace: str) -> None:
    for name, cost in READERS.items():
        if name.startswith(namespace):
            _replace(name, partial(_read_on_host, torch._library.utils.lookup_op(name), cost))


def install() -> None:
    """Replace torch's own kernels."""
    _replace("aten::convolution", _convolution)
    _replace("aten::convolution_backward", _convolution_backward)
    _replace("aten::cudnn_convolution_relu", _fused_convolution)
    _replace("aten::cudnn_convolution_add_relu", _fused_convolution)
    _replace("aten::cudnn_batch_norm", _batch_norm)
    _replace("aten::cudnn_batch_norm_backward", _batch_norm_backward)
    _replace_readers("aten")
    real = torch.library.get_kernel("aten::repeat_interleave.Tensor", "CUDA")

    def repeat_interleave(repeats: Tensor, output_size: int | None = None) -> Tensor:
        if output_size is None:
            return _read_on_host(aten.repeat_interleave.Tensor, _REPEATS, repeats)
        return real.call_boxed(CUDA, repeats, output_size=output_size)

    _replace("aten::repeat_interleave.Tensor", repeat_interleave)


def install_torchvision() -> None:
    """Replace torchvision's kernels."""
    _replace_readers("torchvision")
