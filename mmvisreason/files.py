"""Read users' files, and write ours so that a crash or a full disk never leaves half of one."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from mmvisreason.errors import InputError, RunError

_LONG_NAME = 200  # Bytes. Its draft might pass the usual limit of 255.
_MARK = ".drawn"
_SYSTEM_FILES = ("Thumbs.db", "desktop.ini")


@contextmanager
def reading(path: Path, expected: str | None = None) -> Iterator[None]:
    """Name a user's file that cannot be read, or is not UTF-8.

    With ``expected``, which says what the file must be or hold, any failure is the file's: a
    damaged archive or pickle can fail in almost any way.
    """
    try:
        yield
    except Exception as error:
        if expected and not isinstance(error, InputError):
            message = f"Cannot read {path} ({error}). It must {expected}."
        elif isinstance(error, OSError):
            message = f"Cannot read {path}: {error.strerror}. Check the path."
        elif isinstance(error, UnicodeDecodeError):
            message = f"{path} is not UTF-8 at byte {error.start}. Save it as UTF-8."
        else:
            raise
        raise InputError(message) from error


def read_text(path: Path) -> str:
    """Read a user's UTF-8 file, with or without a byte-order mark."""
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def names_in(folder: Path, is_dir: bool) -> list[str]:
    """List the folders or the files, sorted, without hidden ones."""
    with os.scandir(folder) as entries:
        return sorted(e.name for e in entries if e.is_dir() == is_dir and e.name[0] != ".")


def files_under(folder: Path) -> list[str]:
    """List the files at any depth, sorted, without hidden ones and those that Windows adds."""
    names = [name for name in names_in(folder, False) if name not in _SYSTEM_FILES]
    deeper = [path for name in names_in(folder, True) for path in files_under(folder / name)]
    return [*(f"{folder}/{name}" for name in names), *deeper]


def make_writable(folder: Path, flag: str) -> None:
    """Make the folder that ``flag`` names, before any work goes into what it is to hold."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Pass another `{flag}`."
        ) from error


def is_ours(folder: Path) -> bool:
    """Tell whether ``claim`` has taken this folder."""
    return (folder / _MARK).is_file()


def claim(folder: Path, flag: str) -> None:
    """Take a new or empty folder for pictures that bear the names of images."""
    make_writable(folder, flag)
    if any(folder.iterdir()) and not is_ours(folder):
        raise InputError(
            f"{folder} holds files that pictures could replace. Pass another `{flag}`."
        )
    (folder / _MARK).touch()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that takes the name ``path`` once it is complete and on disk."""
    name = os.fsencode(path.name)
    short = path.name if len(name) < _LONG_NAME else hashlib.sha256(name).hexdigest()
    draft = path.with_name(f".{short}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch.save wraps it.
        if isinstance(error, RunError) or not isinstance(cause, OSError):
            raise
        raise RunError(
            f"Cannot write {path}: {cause.strerror}. Earlier files are intact. "
            "Free some space, or choose another folder."
        ) from error


def write_json(path: Path, data: Any) -> None:
    """Write ``data`` as indented UTF-8 JSON."""
    with replacing(path) as file:
        file.write(json.dumps(data, indent=1, ensure_ascii=False).encode() + b"\n")
