"""CUDA graphs with values.

During a capture nothing is computed: each kernel is kept with the addresses of its tensors and the
numbers that it was given. A replay runs those on whatever the addresses hold then, as a card does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from tools.simulated_gpu.counting import Cost, charge
from tools.simulated_gpu.memory import alias, map_tensors, on_host
from tools.simulated_gpu.runtime import state, stub


@dataclass
class Recording:
    """The kernels of one graph, the (address, bytes) that they use, and their work."""

    kernels: list[Callable[[], object]] = field(default_factory=list)
    memory: set[tuple[int, int]] = field(default_factory=set)
    work: Cost = field(default_factory=Cost)

    def keep(self, copies: bool, tensor: Tensor) -> Tensor:
        """Return ``tensor`` as a replay sees it."""
        if not (tensor.is_cuda or (copies and tensor.is_pinned())):
            return tensor.clone()  # A number on the host is an argument, and stays as it is.
        kept = alias(tensor)
        if kept.numel():
            self.memory.add((kept.data_ptr(), kept.untyped_storage().nbytes()))
        return kept

    def replay(self) -> None:
        """Run the kernels."""
        if not all(stub.sim_memory_type(*used) for used in self.memory):
            raise RuntimeError("CUDA error: illegal memory access: the graph uses freed memory")
        with _disable_current_modes(), torch.inference_mode(), torch._C._DisableAutocast():
            for kernel in self.kernels:
                kernel()


_recordings: WeakKeyDictionary[torch.cuda.CUDAGraph, Recording] = WeakKeyDictionary()
_latest = Recording()


def enqueue(kernel: Callable[..., object], *args: Any, copies: bool = False) -> None:
    """Call ``kernel`` with the tensors in ``args`` on the CPU: now, or at each replay of a capture.

    ``copies`` says that it reads or writes the host's memory too.
    """
    if state.dry:
        return
    if torch.cuda.is_current_stream_capturing():
        _latest.kernels.append(partial(kernel, *map_tensors(partial(_latest.keep, copies), args)))
    else:
        kernel(*map_tensors(on_host, args))


def account(operator: str, cost: Cost, flops: int, moved: int) -> None:
    """Charge a kernel's ``cost`` now, and its work whenever it runs."""
    work = Cost(flops=flops, bytes=moved)
    if cost.captured:
        _latest.work += work
    charge(operator, cost if cost.captured else cost + work)


def install() -> None:
    """Extend ``torch.cuda.CUDAGraph``, whose own code still runs, allocator pools included."""
    graph: Any = torch.cuda.CUDAGraph
    real_begin, real_replay = graph.capture_begin, graph.replay

    def capture_begin(self: Any, *args: Any, **kwargs: Any) -> None:
        global _latest
        _recordings[self] = _latest = Recording()
        real_begin(self, *args, **kwargs)
        charge("capture", Cost(captures=1))

    def replay(self: Any) -> None:
        real_replay(self)
        charge("replay", Cost(replays=1) + _recordings[self].work)
        if not state.dry:
            _recordings[self].replay()

    graph.capture_begin, graph.replay = capture_begin, replay
