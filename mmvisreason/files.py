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


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name a user's file that cannot be read, or is not UTF-8."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 at byte {error.start}. Save it as UTF-8.") from error


def read_text(path: Path) -> str:
    """Read a user's UTF-8 file, with or without a byte-order mark."""
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def make_writable(folder: Path, flag: str) -> None:
    """Make the folder that ``flag`` names, before any work goes into what it is to hold."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Pass another `{flag}`."
        ) from error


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
