"""Direct launches of ``@triton.jit`` kernels: compiled for the card, then interpreted."""

from functools import partial, partialmethod
from typing import Any
from unittest.mock import patch

import torch
from triton import knobs
from triton.backends.driver import GPUDriver
from triton.backends.nvidia.driver import CudaDriver
from triton.runtime import Autotuner, JITFunction, driver, interpreter

from tools.simulated_gpu import work
from tools.simulated_gpu.counting import Cost, charge, is_counting, launch, meter
from tools.simulated_gpu.graphs import account, enqueue
from tools.simulated_gpu.memory import tensors_in


class Driver(CudaDriver):
    """Knows the card's architecture, and loads nothing onto it."""

    def __init__(self) -> None:
        GPUDriver.__init__(self)


def count_kernel(name: str, arguments: Any) -> None:
    """Count a launch that is taken to read or write each of its tensors once."""
    if not is_counting():
        return launch()
    used = meter()
    launch()
    account(name, used(), 0, work.size(arguments))


def _call_inside_kernel(function: JITFunction, *args: Any, **kwargs: Any) -> Any:
    scope = interpreter._patch_lang(function.fn)
    try:
        return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)
    finally:
        scope.restore()


def _as_method(function: JITFunction, tensor: Any, owner: Any = None) -> Any:
    return function if tensor is None else partial(function, tensor)


def _interpret(function: Any, grid: Any, args: tuple, kwargs: dict[str, Any]) -> None:
    kernel = interpreter.InterpretedFunction(function.fn)
    with (
        patch.object(JITFunction, "__call__", _call_inside_kernel),
        patch.object(JITFunction, "__get__", _as_method, create=True),
        knobs.runtime.scope(),
    ):
        knobs.runtime.interpret = True
        interpreter.GridExecutor(kernel.rewrite(), kernel.arg_names, grid)(*args, **kwargs)


def _run(function: Any, real: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    tensors = tensors_in((args, kwargs))
    on_gpu = [tensor.is_cuda for tensor in tensors]
    if warmup or not (any(on_gpu) or isinstance(function, JITFunction)):
        return real(function, *args, grid=grid, warmup=warmup, **kwargs)
    if not all(on_gpu):
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
    compiled = real(function, *args, grid=grid, warmup=True, **kwargs)
    count_kernel(function.__name__, tensors)
    with torch._C._DisableTorchDispatch():
        enqueue(partial(_interpret, function, grid), args, kwargs)
    return compiled


def install() -> None:
    """Take over the launches, also under ``TRITON_INTERPRET=1``."""
    driver.set_active(Driver())
    for kind in (JITFunction, interpreter.InterpretedFunction):
        kind.run = partialmethod(_run, kind.run)
    Autotuner._bench = lambda *_, **__: [0.0] * 3  # So the first config wins.
    knobs.runtime.jit_post_compile_hook = lambda **_: charge("triton", Cost(compilations=1))
