"""Keep runs from overwriting one another."""

import errno
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmvisreason.engine.checkpoints import saved_checkpoints
from mmvisreason.errors import InputError
from mmvisreason.launch.group import on_main
from mmvisreason.weights import fetch


def last_checkpoint(work_dir: Path) -> Path | None:
    """Return the latest checkpoint that can be resumed. The folder may have been moved."""
    pointer = work_dir / "last_checkpoint"
    named = work_dir / Path(pointer.read_text().strip()).name if pointer.is_file() else None
    if named and named.is_file():
        return named
    return next(iter(saved_checkpoints(work_dir)), None)


def checkpoint_to_resume(work_dir: Path, resume: str | None) -> Path | None:
    """Find what ``--resume`` continues from, if anything. Refuse a folder of another run."""
    latest = last_checkpoint(work_dir)
    chosen = latest if resume == "auto" else fetch(resume) if resume else None
    earlier = latest or next(work_dir.glob("best.pth"), None)
    if earlier and not (chosen and chosen.parent.resolve() == work_dir.resolve()):
        way_on = "Pass `--resume` alone to continue it" if latest else "Move that away"
        raise InputError(
            f"{work_dir} holds the checkpoint {earlier.name} of an earlier run. {way_on}, or "
            "name another folder with `--work-dir`."
        )
    return chosen


@contextmanager
def claimed(work_dir: Path) -> Iterator[None]:
    """Hold ``work_dir`` against other live runs. The lock ends with the process."""

    def lock() -> None:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Some cluster file systems have no locks, and say so otherwise.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InputError(
                    f"Another run is training in {work_dir}. Name another folder with `--work-dir`."
                ) from error

    with (work_dir / ".lock").open("a") as file:
        on_main(lock)
        yield
