"""A compiled mmcv's kernels take any tensor for NCHW, whatever its strides.

Our backbones and our runner use channels-last, from which RoIAlign and the modulated deformable
convolution would compute wrong values without a word. Such tensors are passed as NCHW copies.
"""

import sys
from collections.abc import Callable
from inspect import isroutine
from types import ModuleType
from typing import Any


def _in_nchw(kernel: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    def is_channels_last(value: Any) -> bool:
        is_strided = isinstance(value, torch.Tensor) and not value.is_contiguous()
        return is_strided and value.is_contiguous(memory_format=torch.channels_last)

    def run(*args: Any, **kwargs: Any) -> Any:
        copies = {at: arg.contiguous() for at, arg in enumerate(args) if is_channels_last(arg)}
        result = kernel(*(copies.get(at, arg) for at, arg in enumerate(args)), **kwargs)
        for at, copy in copies.items():  # Any of them may be an output.
            args[at].data.copy_(copy)
        return result

    return run


def repair(ops: ModuleType) -> None:
    """Edit ``mmcv._ext`` once ``mmcv.ops`` has loaded it, unless it is our stand-in."""
    kernels = sys.modules["mmcv._ext"]
    for name, kernel in list(vars(kernels).items()) if kernels.__name__ == "mmcv._ext" else ():
        if isroutine(kernel):
            setattr(kernels, name, _in_nchw(kernel))
