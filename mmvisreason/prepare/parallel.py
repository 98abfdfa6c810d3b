"""Run a function over many images on all cores, and say how far it is."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from mmvisreason.errors import RunError
from mmvisreason.launch import usable_cores
from mmvisreason.text import with_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNKS_PER_WORKER = 256


def in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None, title: str
) -> Iterator[Result]:
    """Yield the results in the order of ``items``. By default each usable core has a worker."""
    workers = max(1, min(workers or usable_cores(), len(items)))
    chunk = max(1, len(items) // (workers * _CHUNKS_PER_WORKER))
    pool = ProcessPoolExecutor(workers)
    try:
        yield from with_progress(pool.map(function, items, chunksize=chunk), len(items), title)
    except BrokenProcessPool as error:
        raise RunError("A worker was killed, as for lack of memory. Lower `--workers`.") from error
    finally:
        pool.shutdown(cancel_futures=True)
