"""Several ranks, with Gloo in NCCL's place."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _create_work_from_future

from tools.simulated_gpu.counting import launch
from tools.simulated_gpu.graphs import enqueue
from tools.simulated_gpu.memory import tensors_in


def _on_gloo(op: Any, args: tuple, kwargs: dict[str, Any]) -> None:
    result = op(*args, **kwargs)
    dist.Work.unbox(result[-1] if isinstance(result, tuple) else result).wait()


def collective(op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Run a collective operator as NCCL's are seen: one launch, no wait, and fit for a graph."""
    launch()
    enqueue(partial(_on_gloo, op), args, kwargs)
    done: torch.futures.Future = torch.futures.Future()
    done.set_result(tensors_in(args[0]))
    work = _create_work_from_future(done).boxed()
    return (args[0], work) if len(op._schema.returns) > 1 else work


def _with_gloo(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("device_id", None)  # This would start NCCL at once.
        if len(args) > position:
            return function(*args[:position], "gloo", *args[position + 1 :], **kwargs)
        return function(*args, **kwargs | dict(backend="gloo"))

    return call


def install() -> None:
    """Make every process group a Gloo one."""
    dist.init_process_group = _with_gloo(dist.init_process_group, 0)
    dist.new_group = _with_gloo(dist.new_group, 2)
