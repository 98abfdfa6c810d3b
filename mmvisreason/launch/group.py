"""The ranks of a job: one start-up for GPUs and CPUs, and messages between the hosts.

Results and decisions travel over a Gloo side group. It needs no shared folder, never waits for a
GPU, and has a long time-out, so that ranks can wait for rank 0 to score or to save.
"""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from mmengine.dist import get_rank, get_world_size

from mmvisreason.errors import RunError
from mmvisreason.launch.device import keep_freed_memory, select_device
from mmvisreason.launch.lifeline import lifeline
from mmvisreason.launch.signals import LAUNCHER_VARIABLE, end_with

TIMEOUT = timedelta(minutes=30)  # Of the gradients' group. NCCL's own is ten minutes.
SIDE_TIMEOUT = timedelta(hours=2)
_ROUTES = Path("/proc/net/route")

T = TypeVar("T")
_side: Any = None


def _choose_interface() -> None:
    """Keep Gloo off the loopback device in a job of several nodes.

    It listens where the host's name resolves to, and Debian and Ubuntu make that 127.0.1.1.
    """
    env = os.environ
    one_node = env.get("LOCAL_WORLD_SIZE") == env["WORLD_SIZE"]
    if one_node or env.get("MASTER_ADDR", "").startswith(("127.", "localhost")):
        return
    with suppress(OSError):  # A name that does not resolve sends Gloo to the loopback device too.
        if not socket.gethostbyname(socket.gethostname()).startswith("127."):
            return
    for route in _ROUTES.read_text().splitlines() if _ROUTES.is_file() else []:
        interface, destination, *_ = route.split()
        if destination == "00000000":  # The default route.
            env.setdefault("GLOO_SOCKET_IFNAME", interface)


@contextmanager
def joined() -> Iterator[torch.device]:
    """Take a device, and join the job that ``torchrun``'s variables describe, if any."""
    global _side
    if launcher := os.environ.pop(LAUNCHER_VARIABLE, None):
        end_with(int(launcher))
    device = select_device()
    if device.type == "cpu":
        keep_freed_memory()
    starts = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if starts:
        _choose_interface()
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    if dist.is_initialized():
        _side = dist.new_group(backend="gloo", timeout=SIDE_TIMEOUT)
    with lifeline() if starts else nullcontext():
        yield device
        if starts:
            dist.barrier(_side)
    if starts:  # Not after an error: the other ranks may be in a collective, and would hang this.
        dist.destroy_process_group()


def set_timeout(seconds: float | None) -> None:
    """End the job when a rank waits longer than this for the others' gradients."""
    if seconds and dist.group.WORLD is not None:
        dist.group.WORLD.set_timeout(timedelta(seconds=seconds))


def from_all(value: T) -> list[T]:
    """Return every rank's ``value``, on every rank."""
    values = [value] * get_world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value, group=_side)
    return values


class Poll:
    """Agree on the largest of the ranks' numbers, one call late, so that no rank waits for it."""

    def __init__(self) -> None:
        self._pending: Any = None

    def __call__(self, *numbers: int) -> list[int]:
        if get_world_size() == 1:
            return list(numbers)
        votes = torch.tensor(numbers)
        earlier = self._pending
        self._pending = votes, dist.all_reduce(votes, dist.ReduceOp.MAX, _side, async_op=True)
        if earlier is None:
            return [0] * len(numbers)
        earlier[1].wait()
        return earlier[0].tolist()


def to_main(value: T) -> list[T]:
    """Return every rank's ``value`` on rank 0, and nothing on the others."""
    if get_world_size() == 1:
        return [value]
    values = [value] * get_world_size() if get_rank() == 0 else None
    dist.gather_object(value, values, dst=0, group=_side)
    return values or []


def on_main(work: Callable[[], T]) -> T:
    """Do ``work`` on rank 0 as the others wait. All get its result, or raise its ``RunError``."""
    if get_world_size() == 1:
        return work()
    outcome: list[Any] = [None]
    if get_rank() == 0:
        try:
            outcome[0] = work()
        except RunError as error:
            outcome[0] = error
    dist.broadcast_object_list(outcome, src=0, group=_side)
    if isinstance(outcome[0], RunError):
        raise outcome[0]
    return outcome[0]
