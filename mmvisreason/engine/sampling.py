"""Training batches that depend only on the seed and on their place in the run.

A resumed run thus skips to its place by index, and sees what an unbroken run would have seen.
"""

import random
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler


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


def loader_like(loader: DataLoader, dataset: Any, batches: Any, persistent: bool) -> DataLoader:
    """Rebuild ``loader`` for ``dataset``, and for ``batches`` of a seed and indices each."""
    return DataLoader(
        SeededDataset(dataset),
        batch_sampler=batches,
        collate_fn=loader.collate_fn,
        num_workers=loader.num_workers,
        persistent_workers=persistent and loader.persistent_workers,
        prefetch_factor=loader.prefetch_factor,
        pin_memory=loader.pin_memory,
        worker_init_fn=loader.worker_init_fn,
    )
