"""The dispatch mode that gives CUDA tensors their values.

Each operator runs twice. First torch's real CUDA host code runs against the stub, which gives
CUDA's own checks of device, type and layout, its output strides, and its launches and waits.
Then the CPU's kernel fills in the values.
"""

import atexit
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from tools.simulated_gpu import work
from tools.simulated_gpu.counting import is_counting, launch, meter, uncounted
from tools.simulated_gpu.cpu_forms import PRODUCTS, cpu_form
from tools.simulated_gpu.dry import correct_download
from tools.simulated_gpu.graphs import account, enqueue
from tools.simulated_gpu.libraries import CUDA, READERS, hide_from_dynamo
from tools.simulated_gpu.memory import CPU, on_host, store, tensors_in
from tools.simulated_gpu.ranks import collective
from tools.simulated_gpu.runtime import state, stub

Run = Callable[[Any, tuple, dict[str, Any]], Any]
# These need no kernel, so the stub alone gets them right.
_COMPLETE = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
    *("_local_scalar_dense", "_lazy_clone", "_unsafe_view", "set_", "resize_", "record_stream"),
    *("is_pinned", "_pin_memory", "is_set_to", "is_same_size", "_efficientzerotensor"),
}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_BY_MASK = (6, 1)  # The launches and waits of indexing with a mask.
_COPIES = {"copy_", "_to_copy", "_foreach_copy_"}


def _as_it_is(op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    return op(*args, **kwargs)


def _by_its_parts(op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    with on_the_card():
        if isinstance(op, torch._ops.HigherOrderOperator):
            return op.py_kernels[DispatchKey.CompositeExplicitAutograd](*args, **kwargs)
        return op.redispatch(CUDA, *args, **kwargs)


def _fill(op: Any, args: tuple, kwargs: dict[str, Any], results: Any) -> None:
    """Compute ``op``, given CPU tensors that lie on the card's memory."""
    values = cpu_form(op)(*args, **kwargs)
    if not isinstance(results, list | tuple):
        results, values = [results], [values]
    for result, value in zip(results, values, strict=True):
        # One device may return an empty tensor where the other has a result that nobody needs.
        if result is not None and value is not None and result.numel() and value.numel():
            store(result, value)


def _for_the_cpu(value: Any) -> Any:
    if isinstance(value, torch.Generator):
        return torch.Generator().manual_seed(hash((value.initial_seed(), value.get_offset())))
    return CPU if isinstance(value, torch.device) else value


def _twice(op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    name, before = op.overloadpacket.__name__, state.launches
    stub.sim_mute(True)
    try:
        out = op(*args, **kwargs)
    finally:
        stub.sim_mute(False)
    kwargs = {key: _for_the_cpu(value) for key, value in kwargs.items()}
    kwargs.pop("pin_memory", None)
    enqueue(partial(_fill, op), args, kwargs, out if _makes(op) else None, copies=name in _COPIES)
    if name in ("copy_", "_to_copy") and not out.is_cuda and state.launches > before + 1:
        source = on_host(args[name == "copy_"]).expand_as(out)
        correct_download(lambda: source.flatten().clone().view(torch.uint8).numpy().tobytes())
    return out


@cache
def _makes(op: Any) -> bool:
    """Say whether ``op`` returns new tensors, and not just those that it changed."""
    return any(result.alias_info is None for result in op._schema.returns)


def _costing(cost: tuple[int, int], op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    with uncounted():
        out = _twice(op, args, kwargs)
    launch(cost[0])
    state.waits += cost[1]
    return out


def _indexing(op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    by_mask = any(index.dtype == torch.bool for index in tensors_in(args[1]))
    return _costing(_BY_MASK, op, args, kwargs) if by_mask else _twice(op, args, kwargs)


def _measured(run: Run, op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    if not is_counting():
        return run(op, args, kwargs)
    used = meter()
    out = run(op, args, kwargs)
    cost = used()
    if cost.launches or cost.captured or cost.waits:
        done = work.flops(op, args, kwargs, out), work.bytes_moved(op, args, kwargs, out)
        account(op.overloadpacket.__name__, cost, *done)
    return out


@cache
def _way_to_run(op: Any) -> Run:
    if isinstance(op, torch._ops.HigherOrderOperator):
        return _by_its_parts
    name = op.overloadpacket.__name__
    if op.namespace == "c10d":
        return partial(_measured, collective)
    if op.name() in READERS:
        return partial(_measured, _as_it_is)
    # Only under inference_mode do operators arrive here that torch defines by others.
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    known = torch._C._dispatch_has_kernel(op.name())
    if known and has(DispatchKey.CompositeImplicitAutograd) and not has(DispatchKey.CUDA):
        return _by_its_parts
    if not known or op.is_view or torch.Tag.inplace_view in op.tags or name in _COMPLETE:
        return partial(_measured, _as_it_is) if name in _COMPLETE else _as_it_is
    if op.namespace not in ("aten", "torchvision") or name.startswith("cudnn_batch_norm"):
        return _by_its_parts
    if name in PRODUCTS or name == "randperm":
        return partial(_measured, partial(_costing, (4 if name == "randperm" else 1, 0)))
    return partial(_measured, _indexing if name in _INDEXING else _twice)


class Card(TorchDispatchMode):
    """Active in every thread, from torch's import to the end of the process."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `install` sees to that.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, run = kwargs or {}, _way_to_run(op)
        if run is _as_it_is:
            return op(*args, **kwargs)
        device = kwargs.get("device")
        on_gpu = device is not None and device.type == "cuda"
        on_gpu = on_gpu or any(tensor.is_cuda for tensor in tensors_in((args, kwargs)))
        tracing = types or torch._C._len_torch_dispatch_stack()  # With fake tensors.
        return run(op, args, kwargs) if on_gpu and not tracing else op(*args, **kwargs)


_card = Card()


@contextmanager
def on_the_card() -> Iterator[None]:
    """Activate the mode in this thread."""
    _push_mode(_card)
    try:
        yield
    finally:
        _pop_mode()


def _leave() -> None:
    while torch._C._len_torch_dispatch_stack():
        _pop_mode()


def install() -> None:
    """Activate the mode in this thread and in all later ones, but not in forked processes."""
    state.dry = bool(os.environ["SIMULATED_GPU_DRY"])
    hide_from_dynamo(Card.__torch_dispatch__)
    _push_mode(_card)
    atexit.register(_leave)
    os.register_at_fork(after_in_child=_leave)
    real_start = threading.Thread.start

    def start(thread: Any) -> None:
        # A loader's pinning thread needs no values, and its time is part of a dry run's.
        if getattr(thread._target, "__name__", "") != "_pin_memory_loop":
            thread.run = on_the_card()(thread.run)
        real_start(thread)

    threading.Thread.start = start  # type: ignore[method-assign, assignment]
