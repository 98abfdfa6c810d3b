"""Run layers without a gradient that are then run again with one."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def no_gradient(applies: bool = True) -> Iterator[None]:
    """Turn autograd off if this `applies`, and leave nothing in autocast's cache."""
    with torch.set_grad_enabled(torch.is_grad_enabled() and not applies):
        yield
    if not torch.compiler.is_compiling():
        torch.clear_autocast_cache()  # PyTorch 2.10 would reuse those casts, without a gradient.
