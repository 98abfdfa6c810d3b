"""``torch.compile`` on the simulated GPU.

With ``--compiler inductor``, each forward and backward graph runs twice, as each operator does.
Inductor's real program runs with counters in place of its Triton kernels, which gives the launches
and the outputs' layout. The graph that Inductor was given supplies the values.
``--compiler aot_eager`` runs only that graph. It starts sooner, and fuses nothing.
"""

import copy
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._inductor import compile_fx, config
from torch._inductor.async_compile import AsyncCompile
from torch.fx import GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from tools.simulated_gpu.counting import Cost, charge, uncounted
from tools.simulated_gpu.dry import without_values
from tools.simulated_gpu.graphs import enqueue
from tools.simulated_gpu.memory import store, tensors_in
from tools.simulated_gpu.runtime import state
from tools.simulated_gpu.triton_kernels import count_kernel

_real_compile: Any = compile_fx.compile_fx


class CountedKernel:
    """Stands in for a Triton kernel that Inductor wrote."""

    def __init__(self, name: str, *_: Any, **__: Any) -> None:
        self._name = name

    def run(self, *args: Any, **_: Any) -> None:
        count_kernel(self._name, args)


def _with_values(program: Callable[[list], Any], graph: GraphModule, inputs: list) -> Any:
    if state.dry:
        return program(inputs)
    with uncounted(), torch.no_grad(), torch._C._DisableAutocast():
        values = graph(*inputs)
    kept = list(inputs)  # The program empties its list, and a value may be a view of an input.
    with without_values():
        results = program(inputs)
    with _disable_current_modes():
        for result, value in zip(results, values, strict=True):
            if isinstance(result, Tensor) and result.numel() and not result.is_set_to(value):
                enqueue(store, result, value)
    del kept
    return results


def _compile_graph(graph: GraphModule, examples: Any, **kwargs: Any) -> Any:
    charge("inductor", Cost(compilations=1))
    plain = GraphModule(graph, copy.deepcopy(graph.graph))  # Inductor rewrites its own.
    with _disable_current_modes(), uncounted():
        compiled: Any = compile_fx.compile_fx_inner(graph, examples, **kwargs)
    compiled.current_callable = partial(_with_values, compiled.current_callable, plain)
    return compiled


def _keep_graph(graph: GraphModule, examples: Any) -> Any:
    from torch._dynamo.backends.debugging import boxed_nop

    charge("aot_eager", Cost(compilations=1))
    return boxed_nop(graph, examples)


def _compile(graph: GraphModule, examples: Any, *args: Any, **kwargs: Any) -> Any:
    from torch._dynamo.backends.debugging import aot_eager

    if "inner_compile" in kwargs or not any(tensor.is_cuda for tensor in tensors_in(examples)):
        return _real_compile(graph, examples, *args, **kwargs)
    if os.environ["SIMULATED_GPU_COMPILER"] == "aot_eager":
        return aot_eager(graph, examples, fw_compiler=_keep_graph, bw_compiler=_keep_graph)
    return _real_compile(graph, examples, *args, inner_compile=_compile_graph, **kwargs)


def install() -> None:
    """Take over Inductor's entry point, and turn off what needs a card while it compiles."""
    compile_fx.compile_fx = _compile  # type: ignore[assignment]
    AsyncCompile.triton = staticmethod(CountedKernel)  # type: ignore[method-assign, assignment]
    config.compile_threads = 1
    config.shape_padding = False  # It times kernels.
    config.joint_graph_constant_folding = False  # It reads their results.
    config.fx_graph_cache = False  # A cached program would lack the graph that has its values.
    torch._functorch.config.enable_autograd_cache = False
