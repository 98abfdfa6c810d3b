"""The card's memory is the host's, so the CPU's kernels can work on it in place."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Size, Tensor

CPU = torch.device("cpu")
_SEQUENCES, _PLAIN = (list, tuple), {int, float, bool, type(None)}


def tensors_in(value: Any) -> list[Tensor]:
    """Return the tensors in an operator's arguments or results."""
    found: list[Tensor] = []
    map_tensors(found.append, value)
    return found


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply ``function`` to each tensor in an operator's arguments or results."""
    if isinstance(value, _SEQUENCES):
        items = [x if type(x) in _PLAIN else map_tensors(function, x) for x in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, Tensor) else value


@lru_cache(maxsize=2**14)  # The allocator hands out the same addresses in every step.
def _at(address: int, shape: Size, strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        tensor = torch.empty(0, dtype=dtype, device=CPU)
        if not shape.numel():
            return tensor.new_empty_strided(shape, strides)
        last = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        size = (last + 1) * dtype.itemsize
        storage = torch._C._construct_storage_from_data_pointer(address, CPU, size)
        return tensor.set_(storage, 0, shape, strides)


def alias(tensor: Any) -> Tensor:
    """Return a CPU tensor at the same address. Like a kernel's pointer, it keeps nothing alive."""
    return _at(tensor.const_data_ptr(), tensor.shape, tensor.stride(), tensor.dtype)


def on_host(tensor: Tensor) -> Tensor:
    """Return ``tensor`` as the CPU's kernels can use it."""
    return alias(tensor) if tensor.is_cuda else tensor


def store(target: Tensor, values: Tensor) -> None:
    """Write ``values`` into ``target``, which may be an expanded tensor."""
    values = values if values.shape == target.shape else values.reshape(target.shape)
    for dim, step in enumerate(target.stride()):
        if step == 0:
            target, values = target.narrow(dim, 0, 1), values.narrow(dim, 0, 1)
    target.copy_(values)
