"""Turn SIGTERM and SIGUSR1 into a request that training answers between two steps.

Slurm and ``torchrun`` signal every process of a job, so loader workers must sit these out.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmvisreason.errors import RunError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)
SIGNAL_STATUS = 128  # Shells add this to the number of the signal that ended a program.
LAUNCHER_VARIABLE = "MMVISREASON_LAUNCHER_PID"
_POLL_SECONDS = 0.5


class Stopped(RunError):
    """The run was asked to stop, and has been saved."""

    def __init__(self, number: int, step: int, checkpoint: str | None) -> None:
        super().__init__(
            f"Stopped by {signal.Signals(number).name} after step {step}. "
            f"`--resume` continues from {checkpoint}."
        )
        self.exit_status = SIGNAL_STATUS + number


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Yield a list that collects the stop signals, in place of their ending the process."""
    received: list[int] = []
    # Python lets only the main thread set a handler.
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = [signal.signal(n, lambda number, _: received.append(number)) for n in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler or signal.SIG_DFL)


def end_with(parent: int) -> None:
    """End this process once ``parent`` has gone, so that no orphan holds a GPU or a folder."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class ShieldedWorker:
    """A ``worker_init_fn`` after which only the worker's rank can stop it. It calls ``then``."""

    def __init__(self, then: Any) -> None:
        self.then = then

    def __call__(self, worker: int) -> None:
        rank = os.getppid()

        def obey_the_rank() -> None:  # At exit, Python ends its workers by SIGTERM and waits.
            while signal.sigwaitinfo(STOP_SIGNALS).si_pid != rank:
                pass
            os._exit(0)

        threading.Thread(target=obey_the_rank, daemon=True).start()
        end_with(rank)
        if self.then is not None:
            self.then(worker)


def shielded_batches(loader: Any) -> Iterator[Any]:
    """Iterate over a ``DataLoader`` whose workers outlast a signal to the whole job."""
    if not hasattr(signal, "sigwaitinfo"):  # macOS.
        return iter(loader)
    if not isinstance(loader.worker_init_fn, ShieldedWorker):
        loader.worker_init_fn = ShieldedWorker(loader.worker_init_fn)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # Workers inherit the mask.
    try:
        return iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
