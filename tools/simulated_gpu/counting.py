"""Count what code costs on the simulated GPU.

with count() as counts:
    model.train_step(batch, optimiser)
print(counts.total.launches, counts.total.waits)
print(counts.table(by="file"))
"""

import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path
from types import FrameType

import torch

from tools.simulated_gpu.runtime import COUNTERS, state

UNPLACED = "outside operators"
_PLUMBING = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parent), "<")
_STANDARD, _SITE = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")


@dataclass
class Cost:
    """What a piece of code asks of the card.

    Attributes:
        launches: Kernels, copies and fills that the host issues one by one.
        captured: Those that it records into a CUDA graph.
        waits: Times that the host waits for the card.
        compilations: Forward and backward graphs of ``torch.compile``, and Triton kernels.
        flops, bytes: As work.py defines them. A graph's count at each replay, not at its capture.
    """

    launches: int = 0
    captured: int = 0
    waits: int = 0
    captures: int = 0
    replays: int = 0
    compilations: int = 0
    flops: int = 0
    bytes: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass
class Counts:
    """Costs by (file, line, operator). The backward pass has its nodes' names for files."""

    places: dict[tuple[str, int, str], Cost] = field(default_factory=lambda: defaultdict(Cost))

    @property
    def total(self) -> Cost:
        """The sum of all places."""
        return sum(self.places.values(), Cost())

    def by(self, key: str) -> dict[str, Cost]:
        """Sum the costs by ``file``, ``line`` or ``operator``."""
        sums: dict[str, Cost] = defaultdict(Cost)
        for (file, line, operator), cost in self.places.items():
            names = dict(file=file, line=f"{file}:{line}" if line else file, operator=operator)
            sums[names[key]] += cost
        return dict(sums)

    def table(self, by: str = "file", most: str = "launches", rows: int = 40) -> str:
        """Format the total, and the ``rows`` places that have the ``most`` of one kind of cost."""
        ranked = sorted(self.by(by).items(), key=lambda item: -getattr(item[1], most))
        lines = [" ".join(f"{column.name:>12}" for column in fields(Cost))]
        for name, cost in [("total", self.total), *ranked[:rows]]:
            lines.append(" ".join(f"{number:12.6g}" for number in astuple(cost)) + f"  {name}")
        return "\n".join(lines)


_open: list[Counts] = []
_paused = 0


def _read() -> list[int]:
    return [getattr(state, name) for name in COUNTERS]


def _place() -> tuple[str, int]:
    """Return the innermost line that is not torch's, Python's or the simulator's."""
    frame: FrameType | None = sys._getframe()
    while frame:
        name = frame.f_code.co_filename
        standard = name.startswith(_STANDARD) and not name.startswith(_SITE)
        if not (standard or name.startswith(_PLUMBING)):
            roots = [root for root in sys.path if root and name.startswith(f"{root}/")]
            return name.removeprefix(f"{max(roots, key=len, default='?')}/"), frame.f_lineno
        frame = frame.f_back
    node = torch._C._current_autograd_node()
    return (f"backward: {node.name()}" if node else "backward"), 0


def is_counting() -> bool:
    """Say whether work that is done now counts, in a ``count`` block or towards a graph."""
    return not _paused and (bool(_open) or torch.cuda.is_current_stream_capturing())


def charge(operator: str, cost: Cost) -> None:
    """Add ``cost`` to the line that is running."""
    if _open and not _paused:
        place = (*_place(), operator)
        for counts in _open:
            counts.places[place] += cost


def meter() -> Callable[[], Cost]:
    """Return a function that gives what the stub has counted from now on."""
    before = _read()
    return lambda: Cost(*(now - then for now, then in zip(_read(), before, strict=True)))


def launch(launches: int = 1, waits: int = 0) -> None:
    """Count the launches and waits of a kernel that the stub does not see."""
    if torch.cuda.is_current_stream_capturing():
        state.captured += launches
    else:
        state.launches += launches
    for _ in range(waits):
        torch.cuda.current_stream().synchronize()  # During a capture this fails, as it must.


@contextmanager
def uncounted() -> Iterator[None]:
    """Leave out work that only the simulator does."""
    global _paused
    before = _read()
    _paused += 1
    try:
        yield
    finally:
        _paused -= 1
        for name, value in zip(COUNTERS, before, strict=True):
            setattr(state, name, value)


@contextmanager
def count() -> Iterator[Counts]:
    """Count the body, in all threads. The counts are complete once it has ended."""
    counts, used = Counts(), meter()
    _open.append(counts)
    try:
        yield counts
    finally:
        _open[:] = [other for other in _open if other is not counts]
        seen, placed = used(), counts.total
        rest = Cost(*(getattr(seen, name) - getattr(placed, name) for name in COUNTERS))
        if rest != Cost():  # Such as `torch.tensor(..., device="cuda")` and `synchronize()`.
            counts.places[UNPLACED, 0, UNPLACED] = rest
