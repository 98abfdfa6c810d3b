"""What the readers of classification layouts share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmvisreason.errors import InputError

# Paths, or an (N, H, W, 3) uint8 RGB array, and the (N,) indices of their class names.
Samples = tuple[Any, np.ndarray]


@dataclass(frozen=True)
class Split:
    """A split that was found. ``names`` is None where its labels are bare numbers."""

    source: Path
    names: list[str] | None
    read: Callable[[], Samples]
    holds_both: bool = False  # The source divides its images between the splits itself.


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Blame any failure inside on ``path``, and say what it must be or hold."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A damaged archive or pickle can fail in almost any way.
        raise InputError(f"Cannot read {path} ({error}). It must {expected}.") from error


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Return a text file's lines that are not blank, stripped, each with its number from 1."""
    with reading(path, "be UTF-8 text"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    if not any(map(str.strip, lines)):
        raise InputError(f"{path} is empty. Restore it.")
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def listed_path(folder: Path, name: str) -> str:
    """Return the path of a file that a list names, with either system's slashes."""
    return f"{folder}/" + name.replace("\\", "/")


def checked(path: Path, images: np.ndarray, labels: np.ndarray) -> Samples:
    """Return the arrays of the file ``path`` as samples, or say what is wrong with them."""
    sound = images.dtype == np.uint8 and images.ndim == 4 and images.shape[3] == 3
    if not sound or labels.shape != images.shape[:1] or labels.dtype.kind not in "iu":
        raise InputError(
            f"{path} has {images.dtype} {images.shape} images and {labels.dtype} {labels.shape} "
            "labels. Store (N, H, W, 3) uint8 RGB images, and N integer labels."
        )
    return images, labels.astype(np.int64)
