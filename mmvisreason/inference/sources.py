"""Turn files, folders, globs and arrays into single images."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmvisreason.errors import InputError
from mmvisreason.files import files_under, reading
from mmvisreason.images import IMAGE_SUFFIXES

Source = Path | np.ndarray
Inputs = str | Source | Iterable[str | Source]


def _files(name: str | os.PathLike) -> list[Path]:
    """List a file, a folder or a glob. A name that exists is never read as a glob."""
    path = Path(name).expanduser()
    with reading(path):
        if path.exists() and not path.is_dir():
            return [path]
        # Path.glob takes no absolute pattern.
        places = [str(path)] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        files = [
            file
            for place in map(Path, sorted(places))
            for file in (files_under(place) if place.is_dir() else [str(place)])
        ]
    if images := [Path(file) for file in files if file.lower().endswith(IMAGE_SUFFIXES)]:
        return list(dict.fromkeys(images))
    if places:
        raise InputError(f"{name} holds no image. Those are {', '.join(IMAGE_SUFFIXES)} files.")
    if path.suffix.lower() in IMAGE_SUFFIXES and not set("*?") & set(str(path)):
        return [path]  # Such as a broken link. It is reported in its turn, and the rest go on.
    raise InputError(f"There is no file or folder at {name}. Check the path.")


def _arrays(array: np.ndarray) -> Iterator[np.ndarray]:
    for image in array if array.ndim == 4 else [array]:
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
            raise InputError(
                f"An image array is {array.dtype} of shape {array.shape}. Pass uint8, as "
                "(H, W, 3) BGR, (H, W) grey or (N, H, W, 3)."
            )
        yield image


def sources(inputs: Inputs) -> Iterator[Source]:
    """Yield each image in turn. ``inputs`` may be a generator, such as a video's frames."""
    single = isinstance(inputs, str | np.ndarray) or not isinstance(inputs, Iterable)
    items: Any = [inputs] if single else inputs
    for item in items:
        if isinstance(item, np.ndarray):
            yield from _arrays(item)
        elif isinstance(item, str | os.PathLike):
            yield from _files(item)
        else:
            raise InputError(
                f"An input is of type {type(item).__name__}. Pass paths, or uint8 NumPy arrays in "
                "BGR order."
            )
