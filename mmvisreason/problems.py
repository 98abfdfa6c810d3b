"""Problems in the user's data. A run stops at the first fault; ``check`` collects them all."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from mmengine.logging import MMLogger

from mmvisreason.errors import InputError
from mmvisreason.text import printable

_IN_A_MESSAGE = 3


@dataclass(frozen=True)
class Problem:
    """What is wrong with ``source``, in which ``records``, and the ``fix``.

    Attributes:
        fault: Whether ``check`` fails on it. Anything else is a warning.
        stops: Whether ``train`` and ``test`` would stop at it.
    """

    source: str
    what: str
    fix: str = ""
    records: tuple[str, ...] = ()
    fault: bool = True
    stops: bool = True

    def __str__(self) -> str:
        shown = self._first(_IN_A_MESSAGE, "`mmvisreason check`")
        return self._sentence(f": {'; '.join(shown)}" if shown else "")

    def listing(self, limit: int | None) -> str:
        """Give it a line, and one more for each of its first ``limit`` records."""
        kind = "error" if self.fault else "warning"
        return "\n    ".join([f"{kind}: {self._sentence('')}", *self._first(limit, "`--all`")])

    def _first(self, limit: int | None, lister: str) -> list[str]:
        shown = [printable(record) for record in self.records[:limit]]
        more = len(self.records) - len(shown)
        return [*shown, f"and {more} more, which {lister} lists"] if more else shown

    def _sentence(self, places: str) -> str:
        source, fix = self.source and f"{self.source}: ", self.fix and f" {self.fix}."
        return f"{source}{self.what}{places}.{fix}"

    def report(self, level: int = logging.WARNING) -> None:
        """Raise it, add it to the list that is being collected, or log it."""
        found, stop = _collected.get()
        if self.stops and stop:
            raise InputError(str(self))
        if found is None:
            MMLogger.get_current_instance().log(level, str(self))
        elif self not in found:
            found.append(self)


_collected: ContextVar[tuple[list[Problem] | None, bool]] = ContextVar(
    "problems", default=(None, True)
)


@contextmanager
def collecting(*, stop: bool = False) -> Iterator[list[Problem]]:
    """Keep the problems that the code inside reports. It goes on after each, unless ``stop``."""
    found: list[Problem] = []
    token = _collected.set((found, stop))
    try:
        yield found
    finally:
        _collected.reset(token)


@contextmanager
def going_on() -> Iterator[None]:
    """Where all problems are being collected, make an ``InputError`` one of them."""
    try:
        yield
    except InputError as error:
        if _collected.get()[1]:
            raise
        fault("", str(error).removesuffix("."), "")


def fault(source: object, what: str, fix: str, records: Iterable[str] = ()) -> None:
    """Report what no run can go on with. This returns only while problems are being collected."""
    Problem(str(source or ""), what, fix, tuple(records)).report()


def warn(source: object, what: str, fix: str = "", records: Iterable[str] = ()) -> None:
    """Report what may be meant, or what a run skips or fills in."""
    Problem(str(source or ""), what, fix, tuple(records), fault=False, stops=False).report()
