"""CIFAR, MNIST and the fine-grained data sets, as their makers publish them."""

import gzip
import pickle
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from mmvisreason.datasets.layouts.class_folders import Samples, checked, listed_path, numbered_lines
from mmvisreason.datasets.layouts.table import LAYOUTS, Layout, Split
from mmvisreason.errors import InputError
from mmvisreason.files import reading
from mmvisreason.text import clean_name, some

# The keys of the names and the labels, and each split's files, by the file of the names.
_CIFAR: dict[str, tuple[str, str, dict[str, list[str]]]] = {
    "batches.meta": (
        "label_names",
        "labels",
        {"train": [f"data_batch_{i}" for i in range(1, 6)], "val": ["test_batch"]},
    ),
    "meta": ("fine_label_names", "fine_labels", {"train": ["train"], "val": ["test"]}),
}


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
    with reading(path, "be a file of CIFAR's Python version"), path.open("rb") as file:
        content = _ArrayUnpickler(file, encoding="latin1").load()
        return [content[key] if key in content else content[key.encode()] for key in keys]


def _read_cifar(files: Sequence[Path], label_key: str) -> Samples:
    rows, labels = map(
        np.concatenate, zip(*(_unpickle(f, "data", label_key) for f in files), strict=True)
    )
    return checked(files[0], rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels)


def _cifar(meta: str, folder: Path, split: str) -> Split | None:
    if not (folder / meta).is_file():
        return None
    names_key, label_key, files = _CIFAR[meta]
    names = list(map(clean_name, _unpickle(folder / meta, names_key)[0]))
    paths = [folder / name for name in files[split]]
    return Split(paths[0], names, partial(_read_cifar, paths, label_key))


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    with reading(path, f"be a whole idx file of bytes in {dimensions} dimensions"):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        kind, *shape = np.frombuffer(data, ">u4", 1 + dimensions)
        if kind != 0x800 + dimensions:
            raise ValueError(f"it begins with {data[:4].hex()}")
        return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


def _mnist(folder: Path, split: str) -> Split | None:
    def find(content: str, idx: str) -> Path:
        stem = f"{'train' if split == 'train' else 't10k'}-{content}"
        names = [f"{stem}-{idx}-ubyte.gz", f"{stem}-{idx}-ubyte", f"{stem}.{idx}-ubyte"]
        return folder / next((name for name in names if (folder / name).is_file()), names[0])

    def read() -> Samples:
        grey, labels = _read_idx(images, 3), _read_idx(find("labels", "idx1"), 1)
        return checked(images, np.broadcast_to(grey[..., None], (*grey.shape, 3)), labels)

    images = find("images", "idx3")
    return Split(images, list("0123456789"), read) if images.is_file() else None


def _table(path: Path, choices: Collection[str] | None = None) -> dict[str, str]:
    """Read lines of ``<id> <value>``, with each id once and any value among ``choices``."""
    table: dict[str, str] = {}
    for number, line in numbered_lines(path):
        key, *rest = line.split(maxsplit=1)
        value = clean_name("".join(rest))
        if not value or key in table or (choices is not None and value not in choices):
            among = "" if choices is None else f", and a value among {some(choices)}"
            raise InputError(
                f"{path}, line {number}: {line!r}. Write `<id> <value>`, with each id once{among}."
            )
        table[key] = value
    return table


def _cub(folder: Path, split: str) -> Split | None:
    source = folder / "train_test_split.txt"
    if not source.is_file():
        return None
    classes = _table(folder / "classes.txt")

    def read() -> Samples:
        choices = {"images.txt": None, "image_class_labels.txt": classes, source.name: ("0", "1")}
        tables = {name: _table(folder / name, among) for name, among in choices.items()}
        ids = set().union(*tables.values())
        for name, table in tables.items():
            if absent := sorted(ids - table.keys()):
                raise InputError(
                    f"{folder / name} has no line for the image {some(absent)}. List the same "
                    f"images in {', '.join(tables)}."
                )
        files, labels, is_training = tables.values()
        kept = [key for key in files if is_training[key] == str(int(split == "train"))]
        label_of = {key: label for label, key in enumerate(classes)}
        paths = [listed_path(folder / "images", files[key]) for key in kept]
        return paths, np.array([label_of[labels[key]] for key in kept], np.int64)

    return Split(source, list(classes.values()), read, holds_both=True)


def _aircraft(folder: Path, split: str) -> Split | None:
    source = folder / f"images_variant_{'trainval' if split == 'train' else 'test'}.txt"
    if not source.is_file():
        return None
    names = [clean_name(line) for _, line in numbered_lines(folder / "variants.txt")]

    def read() -> Samples:
        table = _table(source, names)
        labels = np.array([names.index(name) for name in table.values()], np.int64)
        return [f"{folder}/images/{key}.jpg" for key in table], labels

    return Split(source, names, read)


def _cars(folder: Path, split: str) -> Split | None:
    """Read either release: one list of all images, or a development kit with a list a split."""
    whole, part = folder / "cars_annos.mat", "train" if split == "train" else "test"
    meta = whole if whole.is_file() else folder / "devkit/cars_meta.mat"
    if not meta.is_file():
        return None
    name = "cars_train_annos.mat" if split == "train" else "cars_test_annos_withlabels.mat"
    places = (whole, folder / name)  # The test labels were published apart from the kit.
    source = next((path for path in places if path.is_file()), folder / "devkit" / name)

    def load(path: Path, key: str) -> np.ndarray:
        with reading(path, f"be a MATLAB file with `{key}`"), path.open("rb") as file:
            return np.atleast_1d(loadmat(file, squeeze_me=True)[key])

    def read() -> Samples:
        rows = load(source, "annotations")
        with reading(source, "give each image's file and `class`"):
            if source == whole:
                rows = rows[rows["test"] == int(split == "val")]
                paths = [f"{folder}/{name}" for name in rows["relative_im_path"]]
            else:
                paths = [f"{folder}/cars_{part}/{name}" for name in rows["fname"]]
            return paths, rows["class"].astype(np.int64) - 1

    names = list(map(clean_name, load(meta, "class_names")))
    return Split(source, names, read, holds_both=source == whole)


def _add(name: str, find: Callable[[Path, str], Split | None], *folders: str) -> None:
    """Add a row that looks in the ``folders`` that the archive unpacks to, and in the root."""

    def search(root: Path, split: str) -> Split | None:
        return next(filter(None, (find(root / folder, split) for folder in (*folders, ""))), None)

    LAYOUTS[name] = Layout("labels", f"{name} as published", search)


_add("Stanford Cars", _cars, "stanford_cars")
_add("FGVC-Aircraft", _aircraft, "fgvc-aircraft-2013b/data", "data")
_add("CUB", _cub, "CUB_200_2011")
_add("MNIST", _mnist, "MNIST/raw", "raw")
_add("CIFAR-100", partial(_cifar, "meta"), "cifar-100-python")
_add("CIFAR-10", partial(_cifar, "batches.meta"), "cifar-10-batches-py")
