"""Run code without values, to time the host alone.

    with recording() as tape:
        step()
    with replaying(tape):
        step()  # The same work again.

A tape holds all that the host learns from the card: each download, and the results of each
operator whose output shape depends on values. On replay, torch's own host code runs against the
stub with no dispatch mode, library kernels only allocate, and the host is told what the tape says.
"""

import ctypes
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils._python_dispatch import _disable_current_modes

from tools.simulated_gpu.runtime import OnDownload, state

Tape = list[tuple[str, Any]]
_DOWNLOAD = "a download"
_recorded: Tape | None = None
_ahead: deque[tuple[str, Any]] | None = None


@OnDownload
def _on_download(destination: int, size: int) -> int:
    if _recorded is not None:
        _recorded.append((_DOWNLOAD, ctypes.string_at(destination, size)))
        return 0
    if not _ahead or _ahead[0][0] != _DOWNLOAD or len(_ahead[0][1]) != size:
        return 1
    ctypes.memmove(destination, _ahead.popleft()[1], size)
    return 0


def correct_download(content: Callable[[], bytes]) -> None:
    """Replace the last download on the tape: it was of a temporary, which no kernel had filled."""
    if _recorded:
        _recorded[-1] = (_DOWNLOAD, content())


def taped(operator: str, compute: Callable[[], Any]) -> Any:
    """Return the result of ``compute``, or on replay the one that it gave when recorded."""
    if _ahead is None:
        result = compute()
        if _recorded is not None:
            _recorded.append((operator, result))
        return result
    expected, result = _ahead.popleft() if _ahead else ("nothing more", None)
    if expected != operator:
        raise RuntimeError(f"The dry run calls {operator} where the recorded run had {expected}.")
    return result


@contextmanager
def without_values() -> Iterator[None]:
    """Launch and count as ever, but leave the card's memory as it is. The host reads zeros."""
    before, state.dry = state.dry, True
    try:
        yield
    finally:
        state.dry = before


@contextmanager
def recording() -> Iterator[Tape]:
    """Run the body as ever, and keep what it reads from the card."""
    global _recorded
    _recorded, state.on_download = [], _on_download
    try:
        yield _recorded
    finally:
        _recorded, state.on_download = None, OnDownload()


@contextmanager
def replaying(tape: Tape) -> Iterator[None]:
    """Run the body dry. It must read what ``tape`` holds, all of it and in the same order."""
    global _ahead
    _ahead, state.on_download = deque(tape), _on_download
    try:
        with without_values(), _disable_current_modes():
            yield
        if _ahead:
            raise RuntimeError(f"The dry run ended where the recorded run had {_ahead[0][0]}.")
    finally:
        _ahead, state.on_download = None, OnDownload()
