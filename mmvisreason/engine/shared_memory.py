"""Stop at start-up where loader workers would die of a bus error for want of shared memory."""

import shutil
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves

from mmvisreason.errors import InputError
from mmvisreason.launch.device import local_ranks

_FOLDER = Path("/dev/shm")
_MARGIN = 2  # One sample stands for all, and leaves its annotations out.


def check_shared_memory(loader: Any, key: str) -> None:
    """Compare ``/dev/shm`` with the batches that this node's workers keep ready for ``key``."""
    if not (loader.num_workers and _FOLDER.is_dir()):
        return
    sample = sum(leaf.nbytes for leaf in tree_leaves(loader.dataset[0]) if isinstance(leaf, Tensor))
    batch = sample * -(-len(loader.batch_sampler.sampler) // max(len(loader), 1))
    needed = _MARGIN * batch * (loader.num_workers * loader.prefetch_factor + 1) * local_ranks()
    size = shutil.disk_usage(_FOLDER).total
    if size < needed:
        gigabytes = needed // 2**30 + 1
        raise InputError(
            f"{_FOLDER} holds {size / 2**20:.0f} MiB, and the loader workers of {key} need about "
            f"{needed / 2**20:.0f} MiB. Start the container with `--shm-size={gigabytes}g` "
            f"or `--ipc=host`, or load without workers: `--cfg-options {key}.num_workers=0`."
        )
