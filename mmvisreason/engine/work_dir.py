"""A run's folder: which checkpoints it holds, and who may write there."""

import errno
import fcntl
import logging
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmvisreason.errors import InputError, RunError
from mmvisreason.files import make_writable, replacing
from mmvisreason.launch.group import on_main
from mmvisreason.problems import warn
from mmvisreason.weights import fetch


def _is_whole(path: Path) -> bool:
    """Compare a file with its checksums, which ``torch.load`` does not read."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError):
        return False


@dataclass(frozen=True)
class WorkDir:
    """The folder at ``path``, which need not exist yet."""

    path: Path

    def checkpoints(self) -> list[Path]:
        """List those that can be resumed, newest first. A user's renamed copy is not among them."""
        pointer = self.path / "last_checkpoint"
        # Only its name counts, since the folder may have been moved.
        last = Path(os.fsdecode(pointer.read_bytes()).strip()).name if pointer.is_file() else None
        saved = [
            path
            for path in self.path.glob("*.pth")
            if path.name == last or re.fullmatch(r"(epoch|iter)_\d+", path.stem)
        ]
        return sorted(saved, key=lambda path: (path.name != last, -path.stat().st_mtime_ns))

    def set_latest(self, checkpoint: Path) -> None:
        """Record a checkpoint that has just been completed."""
        with replacing(self.path / "last_checkpoint") as file:
            file.write(os.fsencode(checkpoint))

    def prune(self, keep: int) -> None:
        """Delete all but the newest checkpoints."""
        for old in self.checkpoints()[keep:]:
            old.unlink()

    def to_resume(self, resume: str | None) -> Path | None:
        """Find what ``--resume`` continues from, if anything. Refuse a folder of another run."""
        saved = self.checkpoints()
        if resume and saved and os.environ.get("SLURM_RESTART_COUNT", "0") != "0":
            resume = "auto"  # A requeued job has got further than the file that it began with.
        chosen = fetch(resume) if resume and resume != "auto" else None
        if resume == "auto" and saved:
            chosen = next(filter(_is_whole, saved), None)
            if chosen is None:
                raise InputError(
                    f"Every checkpoint in {self.path} is damaged or cut short, the latest being "
                    f"{saved[0].name}. Restore one, or start again with another `--work-dir`."
                )
            if chosen != saved[0]:
                warn("", f"{saved[0]} is damaged or cut short, and was passed over")
        earlier = [*saved, *self.path.glob("best.pth")]
        if earlier and not (chosen and chosen.parent.resolve() == self.path.resolve()):
            way_on = "Pass `--resume` alone to continue it" if saved else "Move that away"
            raise InputError(
                f"{self.path} holds the checkpoint {earlier[0].name} of an earlier run. {way_on}, "
                "or name another folder with `--work-dir`."
            )
        return chosen

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other live runs, and report a full disk in one message.

        The lock ends with the process.
        """

        def lock() -> None:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:  # Some cluster file systems have no locks, and fail otherwise.
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    raise InputError(
                        f"Another run is training in {self.path}. Name another folder with "
                        "`--work-dir`."
                    ) from error
            for draft in self.path.glob(".*.pth.tmp"):  # Of a run that was killed as it saved.
                if draft.is_file():
                    draft.unlink()

        make_writable(self.path, "--work-dir")
        before, logging.raiseExceptions = logging.raiseExceptions, False
        try:
            with (self.path / ".lock").open("a") as file:
                on_main(lock)
                yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise RunError(
                f"Cannot write in {self.path}: {error.strerror}. Its checkpoints are intact. "
                "Free some space, and pass `--resume`."
            ) from error
        finally:
            logging.raiseExceptions = before
