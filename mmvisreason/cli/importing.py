"""Start and end a command sooner."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the garbage collector off the stack's 4,000 modules, as they load and ever after."""
    first = "torch" not in sys.modules  # Otherwise the process is a caller's.
    if first:
        gc.disable()
    try:
        yield
    finally:
        if first:
            gc.freeze()
            gc.enable()
