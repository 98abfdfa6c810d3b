"""Labelled images in class folders, in lists and in arrays."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmvisreason.datasets.layouts.table import LAYOUTS, Layout, Split
from mmvisreason.errors import InputError
from mmvisreason.files import files_under, names_in, reading
from mmvisreason.images import IMAGE_SUFFIXES
from mmvisreason.problems import warn
from mmvisreason.text import clean_name

_SPLIT_NAMES = {"train": ("train",), "val": ("val", "valid", "test")}

# Paths, or an (N, H, W, 3) uint8 RGB array, and the (N,) indices of their class names.
Samples = tuple[Any, np.ndarray]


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


def _class_folders(folder: Path) -> Split | None:
    classes = names_in(folder, True) if folder.is_dir() else []

    def read() -> Samples:
        images, labels, others = [], [], []
        for label, name in enumerate(classes):
            for path in files_under(folder / name):
                if path.lower().endswith(IMAGE_SUFFIXES):
                    images.append(path)
                    labels.append(label)
                else:
                    others.append(path)
        if others:
            what = f"leaving out {len(others)} files of other types than images that can be read"
            warn(folder, what, "Convert any images among them to JPEG or PNG", others)
        return images, np.array(labels, np.int64)

    return Split(folder, list(map(clean_name, classes)), read) if classes else None


def _read_list(path: Path, folder: Path) -> Samples:
    files, labels = [], []
    for number, line in numbered_lines(path):
        *name, label = line.rsplit(maxsplit=1)
        if not (name and label.isdecimal()):
            raise InputError(f"{path}, line {number}: {line!r}. Write `<file> <class number>`.")
        files.append(listed_path(folder, name[0]))
        labels.append(int(label))
    return files, np.array(labels, np.int64)


def _arrays(path: Path) -> Split:
    def load(*keys: str) -> list[np.ndarray]:
        with reading(path, "hold the arrays `images`, `labels` and `classes`"), np.load(path) as z:
            return [z[key] for key in keys]

    names = list(map(clean_name, load("classes")[0]))
    return Split(path, names, lambda: checked(path, *load("images", "labels")))


def _named_split(root: Path, split: str) -> Split | None:
    """Take the split's first name that has class folders, a list or arrays."""
    for name in _SPLIT_NAMES[split]:
        if found := _class_folders(root / name):
            return found
        if (listing := root / "meta" / f"{name}.txt").is_file():
            training = _class_folders(root / "train")
            read = partial(_read_list, listing, root / name)
            return Split(listing, training.names if training else None, read)
        if (root / f"{name}.npz").is_file():
            return _arrays(root / f"{name}.npz")
    return None


def _undivided(root: Path, split: str) -> Split | None:
    holds_splits = any((root / n).exists() for names in _SPLIT_NAMES.values() for n in names)
    return None if holds_splits else _class_folders(root)


LAYOUTS["undivided"] = Layout("labels", "class folders alone", _undivided)
LAYOUTS["splits"] = Layout(
    "labels", "{split}/<class>/, meta/{split}.txt or {split}.npz", _named_split
)
