"""Data loaders, whose training batches depend only on the seed and on their place in the run.

A resumed run thus skips to its place by index, and sees what an unbroken run would have seen.
"""

import random
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, Dataset, Sampler

from mmvisreason.engine.packing import packing
from mmvisreason.errors import InputError
from mmvisreason.launch.device import local_ranks

_SHARED_MEMORY = Path("/dev/shm")
_MARGIN = 2  # One sample stands for all, and leaves its annotations out.


def derive_seed(*place: int) -> int:
    """Mix numbers into one 32-bit seed."""
    return int(np.random.SeedSequence(place).generate_state(1)[0])


def seed_host(seed: int) -> None:
    """Seed the three generators that transforms draw from."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


def seed_all(seed: int) -> None:
    """Seed those, and this rank's GPU."""
    seed_host(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


@contextmanager
def seeded_aside() -> Iterator[None]:
    """Let the body seed and draw as it likes, and then put the generators back."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(
        [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    ):
        yield
    random.setstate(states[0])
    np.random.set_state(states[1])


class SeededDataset(Dataset):
    """A data set whose batches come with a seed. In all else it is the data set that it wraps."""

    def __init__(self, dataset: Any) -> None:
        self.wrapped = dataset

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("wrapped"), name)

    def __len__(self) -> int:
        return len(self.wrapped)

    def __getitem__(self, index: int) -> Any:
        return self.wrapped[index]

    def __getitems__(self, batch: tuple[int, list[int]]) -> list[Any]:
        seed, indices = batch
        seed_host(seed)
        return [self.wrapped[index] for index in indices]


class SeededBatches(Sampler):
    """Yield a batch sampler's indices with a seed each, from batch ``start`` of ``epoch``."""

    def __init__(self, batches: Any, seed: int) -> None:
        self.batches = batches
        self.sampler = batches.sampler
        self.seed = seed
        self.epoch = self.start = 0

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[tuple[int, list[int]]]:
        self.sampler.set_epoch(self.epoch)
        # A copy, as mmdet's would carry its half-filled batches over from an unfinished epoch.
        batches = deepcopy(self.batches, {id(self.sampler): self.sampler})
        for position, indices in islice(enumerate(batches), self.start, None):
            yield derive_seed(self.seed, self.epoch, position), indices


def with_dataset(loader: Mapping[str, Any], dataset: Any) -> dict[str, Any]:
    """Put a built data set into a loader's config, in a form that MMEngine will not copy."""
    return dict(loader, dataset=dict(type=lambda: dataset))


def loader_like(loader: DataLoader, dataset: Any, batches: Any, persistent: bool) -> DataLoader:
    """Rebuild ``loader`` for ``dataset``, and for ``batches`` of a seed and indices each."""
    return DataLoader(
        SeededDataset(dataset),
        batch_sampler=batches,
        collate_fn=packing(loader),
        num_workers=loader.num_workers,
        persistent_workers=persistent and loader.persistent_workers,
        prefetch_factor=loader.prefetch_factor,
        pin_memory=loader.pin_memory,
        worker_init_fn=loader.worker_init_fn,
    )


def check_shared_memory(loader: Any, key: str) -> None:
    """Compare ``/dev/shm`` with the batches that this node's workers keep ready for ``key``.

    Where it is too small, they would die of a bus error.
    """
    if not (loader.num_workers and _SHARED_MEMORY.is_dir()):
        return
    sample = sum(leaf.nbytes for leaf in tree_leaves(loader.dataset[0]) if isinstance(leaf, Tensor))
    batch = sample * -(-len(loader.batch_sampler.sampler) // max(len(loader), 1))
    needed = _MARGIN * batch * (loader.num_workers * loader.prefetch_factor + 1) * local_ranks()
    size = shutil.disk_usage(_SHARED_MEMORY).total
    if size < needed:
        gigabytes = needed // 2**30 + 1
        raise InputError(
            f"{_SHARED_MEMORY} holds {size / 2**20:.0f} MiB, and the loader workers of {key} need "
            f"about {needed / 2**20:.0f} MiB. Start the container with `--shm-size={gigabytes}g` "
            f"or `--ipc=host`, or load without workers: `--cfg-options {key}.num_workers=0`."
        )
