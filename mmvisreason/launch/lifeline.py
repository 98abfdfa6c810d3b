"""End a rank soon after another has died, even on another node.

NCCL does not notice, and would hold the GPUs until its time-out. So each rank awaits a farewell
from rank 0, and rank 0 from each of them, over Gloo, where the wait fails as the sender dies.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from mmvisreason.errors import RunError
from mmvisreason.launch.report import leave, report

_LONGEST_RUN = timedelta(days=365)
_GRACE_SECONDS = 10  # For a rank that is about to end with a message of its own.


@contextmanager
def lifeline() -> Iterator[None]:
    """Watch the other ranks until all leave this block."""
    group: Any = dist.new_group(backend="gloo", timeout=_LONGEST_RUN)
    peers = [0] if dist.get_rank() else range(1, dist.get_world_size())
    lost: list[RunError] = []
    left = threading.Event()

    def watch(peer: int) -> None:
        try:
            dist.recv(torch.zeros(1), peer, group)
        except RuntimeError:
            lost.append(
                RunError(
                    f"Rank {peer} has ended early. If its output gives no cause, it was killed, "
                    "perhaps for lack of memory. `--resume` continues a training run."
                )
            )
            if not left.wait(_GRACE_SECONDS):
                leave(report(lost[0]))

    watchers = [threading.Thread(target=watch, args=[peer], daemon=True) for peer in peers]
    for watcher in watchers:
        watcher.start()
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, RunError):
            time.sleep(1)  # If a collective has failed for a lost rank, a watcher is about to know.
            if lost:
                raise lost[0] from error
        raise
    finally:
        left.set()
    for peer in peers:
        dist.send(torch.zeros(1), peer, group)
    for watcher in watchers:
        watcher.join()
