"""Traffic between host and device. In a training step, the host waits only in `read`."""

from functools import cache
from typing import Any

import torch
from torch import Tensor


def upload(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Start copying a tensor, an array or nested numbers to `device`, and return at once."""
    tensor = torch.as_tensor(values, dtype=dtype)
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()  # A copy from pageable memory may block.
    return tensor.to(device, non_blocking=True)


def overwrite(target: Tensor, values: Tensor) -> None:
    """Start copying `values` from the host into `target`, and return at once."""
    target.copy_(values.pin_memory() if target.is_cuda else values, non_blocking=True)


@cache  # Never emptied, since a CUDA graph may hold the address.
def _constant(values: tuple, device: torch.device, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        return upload(values, device, dtype)


def constant(values: tuple, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a few `values` as a tensor that is uploaded once. Callers must not write to it."""
    if torch.compiler.is_compiling():
        return torch.tensor(values, dtype=dtype, device=device)
    return _constant(values, device, dtype)


def read(counts: Tensor) -> Any:
    """Wait for the device, and return `counts`, such as sizes of tensors to come, as numbers."""
    return counts.tolist()
