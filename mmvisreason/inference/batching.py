"""Keep a model fed, in level memory and without changing what it computes."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from mmvisreason.launch.device import cores_per_rank

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 8


def ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map in order on threads, which stay only a few items ahead of the caller."""
    threads = min(cores_per_rank(), _MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def portions(items: Iterable[Item], share: Callable[[Item], float]) -> Iterator[list[Item]]:
    """Cut ``items`` into runs that each end once their shares add up to 1."""
    portion: list[Item] = []
    total = 0.0
    for item in items:
        portion.append(item)
        total += share(item)
        if total > 1 - 1e-9:
            yield portion
            portion, total = [], 0.0
    if portion:
        yield portion


def alike(items: Sequence[Item], key: Callable[[Item], Hashable]) -> Iterable[list[Item]]:
    """Group ``items`` by ``key``, each group in its order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()
