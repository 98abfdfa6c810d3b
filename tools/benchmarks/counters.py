"""Counts the host waits and operator calls of any PyTorch code, on any device.

    with count() as counts:
        model.train_step(batch, optimiser)
    print(counts.waits, counts.operators)

A wait is a call that would stall the host on a GPU, and it counts on a CPU too. There, one kind
is a lower bound: a blocking upload is seen only for data that no operator has just produced.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

_WAITING_OPERATORS = {
    "_local_scalar_dense": "scalar read",
    "is_nonzero": "scalar read",
    "equal": "scalar read",
    "nonzero": "nonzero",
    "_unique": "unique",
    "_unique2": "unique",
    "unique_dim": "unique",
    "unique_consecutive": "unique",
    "masked_select": "boolean indexing",
    "nms": "nms",
}
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


@dataclass
class Counts:
    """Waits by kind, and operator calls by name."""

    waits_by_kind: Counter[str] = field(default_factory=Counter)
    calls_by_operator: Counter[str] = field(default_factory=Counter)

    @property
    def waits(self) -> int:
        """The number of host waits."""
        return self.waits_by_kind.total()

    @property
    def operators(self) -> int:
        """The number of operator calls, views and the backward pass included."""
        return self.calls_by_operator.total()


def _wait_of(name: str, args: tuple, kwargs: dict[str, Any]) -> str | None:
    if name in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        masks = [index for index in indices if index.dtype in (torch.bool, torch.uint8)]
        # Writing one number through one mask is a `masked_fill`.
        fills = name != "index" and len(indices) == 1 and args[2].numel() == 1
        return "boolean indexing" if masks and not fills else None
    if name == "repeat_interleave" and kwargs.get("output_size") is None:
        return "scalar read"
    return _WAITING_OPERATORS.get(name)


class _Watch(TorchDispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.counts = Counts()
        self._device = device
        self._on_host = WeakIdKeyDictionary()  # On a CPU: where a tensor would be on a GPU.

    def _is_on_host(self, tensor: Tensor, unknown: bool) -> bool:
        return self._on_host.get(tensor, unknown) if self._device.type == "cpu" else tensor.is_cpu

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        self.counts.calls_by_operator[name] += 1
        kind = _wait_of(name, args, kwargs)
        if kind and not self._is_on_host(args[0], unknown=False):
            self.counts.waits_by_kind[kind] += 1
        result = func(*args, **kwargs)
        if isinstance(result, Tensor) and name != "lift_fresh":
            self._on_host[result] = False
        return result

    def download(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `Tensor.cpu`, `tolist` or `numpy`. A chain of them is one wait."""

        def counted(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
            if not self._is_on_host(tensor, unknown=False):
                self.counts.waits_by_kind["download"] += 1
            result = method(tensor, *args, **kwargs)
            if isinstance(result, Tensor):
                result = result.view_as(result)  # On a CPU, it is still the device's tensor.
                self._on_host[result] = True
            return result

        return counted

    def move(self, method: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Wrap `Tensor.to`."""

        def counted(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            target = kwargs.get("device", args[0] if args else None)
            result = method(tensor, *args, **kwargs)
            if not isinstance(target, str | int | torch.device):
                return result
            arrives = result.device.type == self._device.type
            if not kwargs.get("non_blocking") and arrives == self._is_on_host(tensor, unknown=True):
                self.counts.waits_by_kind["blocking upload" if arrives else "download"] += 1
            self._on_host[result] = not arrives
            return result

        return counted

    def create(self, function: Callable[..., Tensor], inherits: bool) -> Callable[..., Tensor]:
        """Wrap a function that makes a tensor of Python data, on a named or inherited device."""

        def counted(*args: Any, **kwargs: Any) -> Tensor:
            result = function(*args, **kwargs)
            placed = inherits or kwargs.get("device") is not None
            if placed and result is not args[0] and result.device.type == self._device.type:
                self.counts.waits_by_kind["blocking upload"] += 1
                self._on_host[result] = False
            return result

        return counted


@contextmanager
def count(device: torch.device | str = "cpu") -> Iterator[Counts]:
    """Count what the body does to a model on `device`. Counting slows it down."""
    watch = _Watch(torch.device(device))
    with ExitStack() as stack:
        for owner, name, counted in [
            *((Tensor, n, watch.download(getattr(Tensor, n))) for n in ("cpu", "tolist", "numpy")),
            (Tensor, "to", watch.move(Tensor.to)),
            (Tensor, "new_tensor", watch.create(Tensor.new_tensor, inherits=True)),
            (torch, "tensor", watch.create(torch.tensor, inherits=False)),
            (torch, "as_tensor", watch.create(torch.as_tensor, inherits=False)),
        ]:
            stack.enter_context(patch.object(owner, name, counted))
        stack.enter_context(watch)
        yield watch.counts
