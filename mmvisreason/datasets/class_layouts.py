"""Find and read one split of a classification data set, in any of the layouts that we know."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmvisreason.coco.annotations import clean_name, some
from mmvisreason.errors import InputError

# Paths, or an (N, H, W, 3) uint8 RGB array, and the (N,) indices of their class names.
Samples = tuple[Any, np.ndarray]

_SPLIT_NAMES = {"train": ("train",), "val": ("val", "valid", "test")}
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
# Folder, names' file, the keys of the names and the labels, and each split's files.
_CIFAR = (
    (
        "cifar-10-batches-py",
        "batches.meta",
        "label_names",
        "labels",
        {"train": [f"data_batch_{i}" for i in range(1, 6)], "val": ["test_batch"]},
    ),
    (
        "cifar-100-python",
        "meta",
        "fine_label_names",
        "fine_labels",
        {"train": ["train"], "val": ["test"]},
    ),
)


@dataclass(frozen=True)
class Split:
    """A split that was found. ``names`` is None where its labels are bare numbers."""

    source: Path
    names: list[str] | None
    read: Callable[[], Samples]


@contextmanager
def _reading(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A damaged archive or pickle can fail in almost any way.
        raise InputError(f"Cannot read {path} ({error}). It must {expected}.") from error


def _visible(folder: Path, is_dir: bool) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(e.name for e in entries if e.is_dir() == is_dir and e.name[0] != ".")


def _images_under(folder: Path) -> list[str]:
    names = [name for name in _visible(folder, False) if name.lower().endswith(_IMAGE_SUFFIXES)]
    deeper = [path for name in _visible(folder, True) for path in _images_under(folder / name)]
    return [*(f"{folder}/{name}" for name in names), *deeper]


def _class_folders(folder: Path) -> Split | None:
    classes = _visible(folder, True) if folder.is_dir() else []

    def read() -> Samples:
        files = [_images_under(folder / name) for name in classes]
        labels = np.repeat(np.arange(len(files)), [len(paths) for paths in files])
        return [path for paths in files for path in paths], labels

    return Split(folder, list(map(clean_name, classes)), read) if classes else None


def _read_list(path: Path, folder: Path) -> Samples:
    files, labels = [], []
    with _reading(path, "be UTF-8 text"):
        lines = path.read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines, 1):
        name, _, label = line.strip().rpartition(" ")
        if name and label.isdecimal():
            files.append(f"{folder}/{name}")
            labels.append(int(label))
        elif line.strip():
            raise InputError(f"{path}, line {number}: {line!r}. Write `<file> <class number>`.")
    return files, np.array(labels, np.int64)


def _checked(path: Path, images: np.ndarray, labels: np.ndarray) -> Samples:
    sound = images.dtype == np.uint8 and images.ndim == 4 and images.shape[3] == 3
    if not sound or labels.shape != images.shape[:1] or labels.dtype.kind not in "iu":
        raise InputError(
            f"{path} has {images.dtype} {images.shape} images and {labels.dtype} {labels.shape} "
            "labels. Store (N, H, W, 3) uint8 RGB images, and N integer labels."
        )
    return images, labels.astype(np.int64)


def _arrays(path: Path) -> Split:
    def load(*keys: str) -> list[np.ndarray]:
        with _reading(path, "hold the arrays `images`, `labels` and `classes`"), np.load(path) as z:
            return [z[key] for key in keys]

    names = list(map(clean_name, load("classes")[0]))
    return Split(path, names, lambda: _checked(path, *load("images", "labels")))


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and plain data, and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        parts = ("ndarray", "dtype", "_reconstruct", "_frombuffer")
        if module.split(".")[0] == "numpy" and name in parts:
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        if (module, name) == ("_codecs", "encode"):  # Python 3's form of bytes in protocol 2.
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it names {module}.{name}")


def _unpickle(path: Path, *keys: str) -> list[Any]:
    with _reading(path, "be a file of CIFAR's Python version"), path.open("rb") as file:
        content = _ArrayUnpickler(file, encoding="latin1").load()
        return [content[key] if key in content else content[key.encode()] for key in keys]


def _read_cifar(files: Sequence[Path], label_key: str) -> Samples:
    rows, labels = map(
        np.concatenate, zip(*(_unpickle(f, "data", label_key) for f in files), strict=True)
    )
    return _checked(files[0], rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels)


def _search(root: Path, split: str) -> Split | None:
    for own_folder, meta, names_key, label_key, files in _CIFAR:
        for folder in (root / own_folder, root):
            if (folder / meta).is_file():
                names = list(map(clean_name, _unpickle(folder / meta, names_key)[0]))
                paths = [folder / name for name in files[split]]
                return Split(paths[0], names, partial(_read_cifar, paths, label_key))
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
            f"meta/{split}.txt, {split}.npz or CIFAR's Python files."
            + (" To train without them, pass `--no-validate`." if split == "val" else "")
        )
    names = found.names or []
    if len(set(names)) < len(names):
        repeated = {name for name in names if names.count(name) > 1}
        raise InputError(f"{found.source} repeats the class {some(repeated)}. Name each once.")
    return found
