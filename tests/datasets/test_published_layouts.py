"""MNIST and the fine-grained layouts, against mmpretrain's own readers."""

from pathlib import Path

import numpy as np
import pytest
from mmpretrain import datasets as stock
from scipy.io import savemat

from mmvisreason.config.unknown_keys import checked_settings
from mmvisreason.datasets.layouts import find_split
from mmvisreason.errors import InputError
from mmvisreason.plan.data import find_data
from mmvisreason.tasks.classification import Classification
from tests.fine_grained import write_digits, write_idx

ROWS = [(1, 2, 1), (2, 1, 0), (3, 3, 1), (4, 3, 0), (5, 1, 1)]  # Image, class, is for training.
CARS, PLANES = stock.StanfordCars.METAINFO["classes"], stock.FGVCAircraft.METAINFO["classes"]
PLANE = {1: "707-320", 2: "F-16A/B", 3: "Cessna 172"}


def write_lines(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))


def cub(root):
    files = {
        "classes.txt": ["1 001.Auk", "2 004.Bunting", "3 009.Crow"],
        "images.txt": [f"{image} {label}/{image}.jpg" for image, label, _ in ROWS],
        "image_class_labels.txt": [f"{image} {label}" for image, label, _ in ROWS],
        "train_test_split.txt": [f"{image} {training}" for image, _, training in ROWS],
    }
    write_lines(root, files)


def aircraft(root):
    files = {
        f"images_variant_{name}.txt": [f"00{i} {PLANE[c]}" for i, c, t in ROWS if t == training]
        for training, name in enumerate(["test", "trainval"])
    }
    write_lines(root / "data", files | {"variants.txt": PLANES})


def save_cars(path, fields=(), rows=(), names=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = dict(class_names=np.array(CARS, object)) if names else {}
    if fields:
        content["annotations"] = np.array(rows, [(field, object) for field in fields])
    savemat(path, content)


def cars(root):
    rows = [(f"car_ims/{i}.jpg", np.uint8(c), np.uint8(1 - t)) for i, c, t in ROWS]
    save_cars(root / "cars_annos.mat", ("relative_im_path", "class", "test"), rows, names=True)


def cars_kit(root):
    save_cars(root / "devkit/cars_meta.mat", names=True)
    for training, name in enumerate(["test_annos_withlabels", "train_annos"]):
        rows = [(f"{i}.jpg", np.uint8(c)) for i, c, t in ROWS if t == training]
        save_cars(root / f"devkit/cars_{name}.mat", ("fname", "class"), rows)


def read(root, split):
    found = find_split(root, split, "labels")[1]
    paths, labels = found.read()
    return found.names, [(Path(path), int(y)) for path, y in zip(paths, labels, strict=True)]


@pytest.mark.parametrize(
    ("write", "folder", "theirs", "training"),
    [
        (cub, "CUB_200_2011", stock.CUB, "train"),
        (aircraft, "fgvc-aircraft-2013b", stock.FGVCAircraft, "trainval"),
        (cars, "stanford_cars", stock.StanfordCars, "train"),
        (cars_kit, "stanford_cars", stock.StanfordCars, "train"),
    ],
)
def test_the_files_and_labels_are_mmpretrains(tmp_path, write, folder, theirs, training):
    write(tmp_path / folder)
    for split, name, count in (("train", training, 3), ("val", "test", 2)):
        dataset = theirs(str(tmp_path / folder), split=name)
        expected = [(Path(row["img_path"]), row["gt_label"]) for row in dataset.load_data_list()]
        assert len(expected) == count
        assert read(tmp_path, split)[1] == read(tmp_path / folder, split)[1] == expected
    (source,) = find_data(
        checked_settings("acnet_r50_cub", None), Classification(), ["val"], tmp_path
    )["val"]
    names = ["001.Auk", "004.Bunting", "009.Crow"] if write is cub else list(dataset.CLASSES)
    assert list(source.counts) == names


@pytest.mark.parametrize("name", ["images.txt", "image_class_labels.txt", "train_test_split.txt"])
def test_a_list_sorted_and_saved_on_windows_reads_the_same(tmp_path, name):
    cub(tmp_path)
    expected = sorted(read(tmp_path, "train")[1])
    lines = (tmp_path / name).read_text().replace(" ", "\t").replace("/", "\\").splitlines()[::-1]
    (tmp_path / name).write_bytes(" \r\n".join([*lines, "", ""]).encode("utf-8-sig"))
    assert sorted(read(tmp_path, "train")[1]) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("image_class_labels.txt", "3 3", "3 0", r"labels\.txt, line 3: '3 0'.*among '1', '2'"),
        ("train_test_split.txt", "4 0", "4 2", r"split\.txt, line 4"),
        ("train_test_split.txt", "4 0", "3 0", r"split\.txt, line 4.*each id once"),
        ("classes.txt", "1 001.Auk\n2 004.Bunting\n3 009.Crow", "", r"classes\.txt is empty"),
        ("images.txt", "5 1/5.jpg", "", r"images\.txt has no line for the image '5'"),
    ],
)
def test_a_fault_in_cubs_lists_is_named(tmp_path, name, old, new, message):
    cub(tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read(tmp_path, "val")


def test_cars_without_test_labels_name_the_file_that_has_them(tmp_path):
    cars_kit(tmp_path)
    (tmp_path / "devkit/cars_test_annos_withlabels.mat").unlink()
    with pytest.raises(InputError, match="withlabels"):
        read(tmp_path, "val")


@pytest.mark.parametrize("name", ["t10k-{}-idx{}-ubyte.gz", "MNIST/raw/t10k-{}-idx{}-ubyte"])
def test_mnist_packed_or_not(tmp_path, name):
    images = np.random.default_rng(0).integers(256, size=(3, 5, 7), dtype=np.uint8)
    write_idx(tmp_path / name.format("images", 3), images)
    write_idx(tmp_path / name.format("labels", 1), np.uint8([7, 0, 9]))
    found, labels = find_split(tmp_path, "val", "labels")[1].read()
    assert np.array_equal(found, np.stack([images] * 3, -1))
    assert labels.tolist() == [7, 0, 9]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda _: b"<html>"])
def test_a_broken_download_of_mnist_is_named(tmp_path, damage):
    path = write_digits(tmp_path) / "train-images-idx3-ubyte.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"Cannot read .*train-images"):
        find_split(tmp_path, "train", "labels")[1].read()


def test_the_real_files(shared):
    for folder, counts in (("cub_mini", (600, 570)), ("mnist", (20_000, 10_000))):
        splits = [
            find_split(shared / "data" / folder, split, "labels")[1] for split in ("train", "val")
        ]
        assert tuple(len(split.read()[1]) for split in splits) == counts
    assert splits[1].read()[1][:5].tolist() == [7, 2, 1, 0, 4]
    names, samples = read(shared / "data/cub_mini", "val")
    assert all(path.is_file() and path.parent.name == names[label] for path, label in samples)
