"""Say how far a long job is, in whole lines, since a cluster's log is no terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 10


def with_progress(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    """Yield ``items``, one for each of ``total`` images, and print the time left now and then."""
    start = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        now = time.monotonic()
        if now - shown > _SECONDS_BETWEEN_LINES or done == total:
            left = timedelta(seconds=round((now - start) * (total / done - 1)))
            print(f"{title}: {done}/{total} images, {left} left", file=sys.stderr)
            shown = now
        yield item
