"""Users' names, lists, tables and progress, as text for messages and the log."""

import difflib
import re
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

from rich.cells import cell_len

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 10


def printable(value: object) -> str:
    """Escape control characters, so that a name cannot break a row or steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(value))


def clean_name(name: object) -> str:
    """Give a class name one spelling of its accents, and no outer spaces."""
    return unicodedata.normalize("NFC", str(name)).strip()


def some(values: Iterable[object], limit: int = 5) -> str:
    """List the first few of ``values`` for a message."""
    items = [repr(value) for value in values]
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def nearest(name: str, candidates: Iterable[str], likeness: float = 0.6) -> str | None:
    """Return the candidate that ``name`` may be a misspelling of, whatever its capitals."""
    folded = {candidate.casefold(): candidate for candidate in candidates}
    near = difflib.get_close_matches(name.casefold(), folded, 1, likeness)
    return folded[near[0]] if near else None


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], across: int = 1) -> str:
    """Align ``rows`` under ``header``, as up to ``across`` tables side by side."""
    height = max(1, -(-len(rows) // across))
    blocks = []
    for start in range(0, len(rows), height):
        cells = [
            list(header),
            *([printable(cell) for cell in row] for row in rows[start : start + height]),
        ]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        lines = []
        for name, *values in cells:
            figures = [value.rjust(width) for value, width in zip(values, widths[1:], strict=True)]
            lines.append("  ".join([name + " " * (widths[0] - cell_len(name)), *figures]))
        blocks.append(lines)
    return "\n".join(
        "  |  ".join(block[line] for block in blocks if line < len(block))
        for line in range(height + 1)
    )


def with_progress(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    """Yield ``items``, one for each of ``total`` images, and print the time left now and then.

    It prints whole lines, since a cluster's log is no terminal.
    """
    start = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        now = time.monotonic()
        if now - shown > _SECONDS_BETWEEN_LINES or done == total:
            left = timedelta(seconds=round((now - start) * (total / done - 1)))
            print(f"{title}: {done}/{total} images, {left} left", file=sys.stderr)
            shown = now
        yield item
