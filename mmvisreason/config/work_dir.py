"""Keep runs from overwriting one another."""

import errno
import fcntl
import logging
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmvisreason.engine.checkpoints import saved_checkpoints
from mmvisreason.errors import InputError, RunError
from mmvisreason.launch.group import on_main
from mmvisreason.weights import fetch


def _newest_first(work_dir: Path) -> list[Path]:
    """List the checkpoints that can be resumed. The folder may have been moved."""
    pointer = work_dir / "last_checkpoint"
    if not pointer.is_file():
        return saved_checkpoints(work_dir)
    named = work_dir / Path(os.fsdecode(pointer.read_bytes()).strip()).name
    first = [named] if named.is_file() else []
    return first + [path for path in saved_checkpoints(work_dir) if path != named]


def last_checkpoint(work_dir: Path) -> Path | None:
    """Return the latest checkpoint that can be resumed."""
    return next(iter(_newest_first(work_dir)), None)


def _is_whole(path: Path) -> bool:
    """Compare a file with its checksums, which ``torch.load`` does not read."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError):
        return False


def _last_whole(work_dir: Path) -> Path | None:
    saved = _newest_first(work_dir)
    whole = next(filter(_is_whole, saved), None)
    if saved and not whole:
        raise InputError(
            f"Every checkpoint in {work_dir} is damaged or cut short, the latest being "
            f"{saved[0].name}. Restore one, or start again with another `--work-dir`."
        )
    return whole


def checkpoint_to_resume(work_dir: Path, resume: str | None) -> Path | None:
    """Find what ``--resume`` continues from, if anything. Refuse a folder of another run."""
    latest = last_checkpoint(work_dir)
    if resume and latest and os.environ.get("SLURM_RESTART_COUNT", "0") != "0":
        resume = "auto"  # A requeued job has got further than the file that it began with.
    chosen = _last_whole(work_dir) if resume == "auto" else fetch(resume) if resume else None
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
        for draft in work_dir.glob(".*.pth.tmp"):  # Of a run that was killed as it saved.
            if draft.is_file():
                draft.unlink()

    with (work_dir / ".lock").open("a") as file:
        on_main(lock)
        yield


@contextmanager
def reporting_a_full_disk(work_dir: Path) -> Iterator[None]:
    """Say so in one message, whichever of the run's logs is the first to find no room."""
    before, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunError(
            f"Cannot write in {work_dir}: {error.strerror}. Its checkpoints are intact. "
            "Free some space, and pass `--resume`."
        ) from error
    finally:
        logging.raiseExceptions = before
