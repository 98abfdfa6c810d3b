"""The one place that decides in which form an operation runs.

An operation with several forms computes the same in each. They differ in what they save:

- `cpu` saves arithmetic. Its sizes may depend on the data.
- `gpu` saves kernel launches and host waits, with library kernels alone.
- `compiled` has fixed sizes and reads nothing on the host, so that a CUDA graph can replay it.
"""

from typing import Literal

import torch
from torch import Tensor

Form = Literal["cpu", "gpu", "compiled"]


def of(tensor: Tensor) -> Form:
    """Return the form for an operation on `tensor`."""
    if torch.compiler.is_compiling():
        return "compiled"
    return "cpu" if tensor.is_cpu else "gpu"


def dtype_of(tensor: Tensor) -> torch.dtype:
    """Return the type in which a convolution or a matrix product would read `tensor` now."""
    device = tensor.device.type
    narrows = device != "meta" and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if narrows and tensor.itemsize < 8 else tensor.dtype


def is_cpu_float32(tensor: Tensor) -> bool:
    """Tell whether products with `tensor` run on a CPU in float32."""
    return of(tensor) == "cpu" and dtype_of(tensor) == torch.float32
