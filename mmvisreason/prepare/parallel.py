"""Run a function over many images on all cores, and say how far it is."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from datetime import timedelta
from typing import TypeVar

from mmvisreason.errors import RunError

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_BETWEEN_LINES = 10  # Whole lines, since a cluster's log is no terminal.
_CHUNKS_PER_WORKER = 256


def in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None, title: str
) -> Iterator[Result]:
    """Yield the results in the order of ``items``. By default each usable core has a worker."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    workers = max(1, min(workers or cores, len(items)))
    chunk = max(1, len(items) // (workers * _CHUNKS_PER_WORKER))
    pool = ProcessPoolExecutor(workers)
    start = shown = time.monotonic()
    try:
        for done, result in enumerate(pool.map(function, items, chunksize=chunk), 1):
            now = time.monotonic()
            if now - shown > _SECONDS_BETWEEN_LINES or done == len(items):
                left = timedelta(seconds=round((now - start) * (len(items) / done - 1)))
                print(f"{title}: {done}/{len(items)} images, {left} left", file=sys.stderr)
                shown = now
            yield result
    except BrokenProcessPool as error:
        raise RunError("A worker was killed, as for lack of memory. Lower `--workers`.") from error
    finally:
        pool.shutdown(cancel_futures=True)
