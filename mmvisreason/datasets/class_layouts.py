"""Find and read one split of a classification data set, in any of the layouts that we know."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from mmvisreason.coco.annotations import clean_name, some
from mmvisreason.datasets.published_layouts import find_published
from mmvisreason.datasets.splits import (
    Samples,
    Split,
    checked,
    listed_path,
    numbered_lines,
    reading,
)
from mmvisreason.errors import InputError
from mmvisreason.problems import warn

_SPLIT_NAMES = {"train": ("train",), "val": ("val", "valid", "test")}
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif"),
    *(".tif", ".tiff", ".ppm", ".pgm"),
)
_SYSTEM_FILES = ("Thumbs.db", "desktop.ini")


def _visible(folder: Path, is_dir: bool) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(e.name for e in entries if e.is_dir() == is_dir and e.name[0] != ".")


def files_under(folder: Path) -> list[str]:
    """List the files at any depth, sorted, without hidden ones and those that Windows adds."""
    names = [name for name in _visible(folder, False) if name not in _SYSTEM_FILES]
    deeper = [path for name in _visible(folder, True) for path in files_under(folder / name)]
    return [*(f"{folder}/{name}" for name in names), *deeper]


def _class_folders(folder: Path) -> Split | None:
    classes = _visible(folder, True) if folder.is_dir() else []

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


def _search(root: Path, split: str) -> Split | None:
    if found := find_published(root, split):
        return found
    for name in _SPLIT_NAMES[split]:
        if found := _class_folders(root / name):
            return found
        if (listing := root / "meta" / f"{name}.txt").is_file():
            training = _class_folders(root / "train")
            read = partial(_read_list, listing, root / name)
            return Split(listing, training.names if training else None, read)
        if (root / f"{name}.npz").is_file():
            return _arrays(root / f"{name}.npz")
    holds_splits = any((root / n).exists() for names in _SPLIT_NAMES.values() for n in names)
    return None if holds_splits else _class_folders(root)


def find_split(root: Path, split: str) -> Split:
    """Find ``split``, train or val, under ``root``. Only its class names are read so far."""
    if not root.is_dir():
        raise InputError(
            f"The data folder {root} does not exist. Put the data there, or name its folder with "
            "`--data-root DIR`."
        )
    found = _search(root, split)
    if found is None:
        raise InputError(
            f"{root} holds no `{split}` images. Put them in {split}/<class>/, or give "
            f"meta/{split}.txt, {split}.npz, or the files of CIFAR, MNIST, CUB, Stanford Cars "
            "or FGVC-Aircraft as they are published."
            + (" To train without them, pass `--no-validate`." if split == "val" else "")
        )
    names = found.names or []
    if len(set(names)) < len(names):
        repeated = {name for name in names if names.count(name) > 1}
        raise InputError(f"{found.source} repeats the class {some(repeated)}. Name each once.")
    return found
