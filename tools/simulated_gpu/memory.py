"""The card's memory is the host's, so the CPU's kernels can work on it in place."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

CPU = torch.device("cpu")


def tensors_in(value: Any) -> list[Tensor]:
    """Return the tensors in an operator's arguments or results."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return []
    return [tensor for item in value if type(item) is not int for tensor in tensors_in(item)]


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply ``function`` to each tensor in an operator's arguments or results."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_tensors(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def extent(tensor: Tensor) -> tuple[int, int]:
    """Return the address of the first element, and the bytes from there to the end of the last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.const_data_ptr(), (last + 1) * tensor.itemsize  # type: ignore[attr-defined]


def alias(tensor: Tensor) -> Tensor:
    """Return a CPU tensor at the same address. Like a kernel's pointer, it keeps nothing alive."""
    if not tensor.numel():
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CPU)
    address, size = extent(tensor)
    storage = torch._C._construct_storage_from_data_pointer(address, CPU, size)
    empty = torch.empty(0, dtype=tensor.dtype, device=CPU)
    return empty.set_(storage, 0, tensor.shape, tensor.stride())


def on_host(tensor: Tensor) -> Tensor:
    """Return ``tensor`` as the CPU's kernels can use it."""
    return alias(tensor) if tensor.is_cuda else tensor


def store(target: Tensor, values: Tensor) -> None:
    """Write ``values`` into ``target``, which may be an expanded tensor."""
    values = values.reshape(target.shape)
    for dim, step in enumerate(target.stride()):
        if step == 0:
            target, values = target.narrow(dim, 0, 1), values.narrow(dim, 0, 1)
    target.copy_(values)
