"""Traffic between host and device. Besides NMS, `read` is the only place where the host waits."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor


def upload(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Start copying a tensor, an array or nested numbers to `device`, and return at once."""
    tensor = torch.as_tensor(values, dtype=dtype)
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()  # A copy from pageable memory may block.
    return tensor.to(device, non_blocking=True)


@lru_cache(maxsize=256)
def constant(values: tuple, device: torch.device) -> Tensor:
    """Return `values` as a float32 tensor that is uploaded once. Callers must not write to it."""
    with torch.inference_mode(False):
        return upload(values, device, torch.float32)


def read(*counts: Tensor) -> list[int]:
    """Fetch integer scalars, such as the sizes of tensors to come, in a single wait."""
    return torch.stack(counts).tolist()
