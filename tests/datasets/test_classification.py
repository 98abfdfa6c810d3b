import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmvisreason.datasets import LabelledImages, LoadImage
from mmvisreason.errors import InputError
from mmvisreason.problems import collecting

NAMES = ["ant", "bee", "émeu"]
LABELS = np.array([2, 0, 1, 2, 0])
IMAGES = np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype=np.uint8)


def write_image(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())


def folders(root, split="val"):
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        write_image(root / split / NAMES[label] / f"{'deeper/' * (index % 2)}{index}.PNG", image)
    write_image(root / split / ".ipynb_checkpoints" / "0.png", IMAGES[0])
    (root / split / NAMES[0] / "._0.png").write_text("A macOS resource fork.")
    (root / split / NAMES[0] / "Thumbs.db").touch()


def listing(root):
    folders(root, "train")
    for index, image in enumerate(IMAGES):
        write_image(root / "val" / f"a {index}.png", image)
    (root / "meta").mkdir()
    (root / "meta/val.txt").write_text("".join(f"a {i}.png {n}\n" for i, n in enumerate(LABELS)))


def arrays(root, **changes):
    np.savez(root / "test.npz", **dict(images=IMAGES, labels=LABELS, classes=NAMES) | changes)


def cifar(root, folder, meta, test, prefix):
    (root / folder).mkdir(exist_ok=True)
    rows = IMAGES.transpose(0, 3, 1, 2).reshape(5, -1)
    contents = {
        meta: {f"{prefix}label_names": NAMES},
        test: {"data": rows, f"{prefix}labels": LABELS.tolist()},
    }
    for name, content in contents.items():  # With NumPy 1's module names, as the real files have.
        data = pickle.dumps(content, protocol=2).replace(b"numpy._core", b"numpy.core")
        (root / folder / name).write_bytes(data)


def val(root, classes=None):
    return LabelledImages(str(root), "val", test_mode=True, classes=classes, pipeline=[LoadImage()])


@pytest.mark.parametrize(
    "write",
    [
        folders,
        lambda root: folders(root, "."),
        listing,
        arrays,
        lambda root: cifar(root, "cifar-10-batches-py", "batches.meta", "test_batch", ""),
        lambda root: cifar(root, ".", "meta", "test", "fine_"),
    ],
)
@pytest.mark.parametrize("classes", [None, ["émeu", "wasp", "bee", "ant"], ["émeu", "ant"]])
def test_every_layout_gives_the_same_bgr_images_and_names(tmp_path, write, classes):
    write(tmp_path)
    dataset = pickle.loads(pickle.dumps(val(tmp_path, classes)))
    assert list(dataset.CLASSES) == (classes or NAMES)
    samples = [dataset[index] for index in range(len(dataset))]
    found = {(dataset.CLASSES[s["gt_label"]], s["img"][..., ::-1].tobytes()) for s in samples}
    written = {(NAMES[label], image.tobytes()) for image, label in zip(IMAGES, LABELS, strict=True)}
    assert found == {(name, image) for name, image in written if name in dataset.CLASSES}
    assert len(samples) == len(found)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(labels=LABELS + 1), r"test\.npz: image 1 has label 3, and there are 3 classes"),
        (dict(images=IMAGES / 255), r"test\.npz has float64 .* uint8"),
        (dict(labels=LABELS[:2]), r"\(2,\) labels"),
        (dict(classes=["a", "b", "a"]), "repeats the class 'a'"),
        (dict(classes=np.array(NAMES, object)), r"Cannot read .*test\.npz"),
    ],
)
def test_bad_arrays_are_named(tmp_path, changes, message):
    arrays(tmp_path, **changes)
    with pytest.raises(InputError, match=message):
        val(tmp_path)


def test_a_bad_line_and_a_bad_image_are_named(tmp_path):
    listing(tmp_path)
    (tmp_path / "val/a 1.png").write_bytes(b"<html>")
    with pytest.raises(InputError, match=r"a 1\.png is damaged"):
        val(tmp_path)[1]
    (tmp_path / "meta/val.txt").write_text("a.png 0\n\nb.png\n")
    with pytest.raises(InputError, match=r"val\.txt, line 3"):
        val(tmp_path)


def test_a_file_that_is_left_out_is_named(tmp_path):
    folders(tmp_path)
    (tmp_path / "val/bee/photo.heic").touch()
    with collecting() as problems:
        assert len(val(tmp_path)) == 5
    assert [problem.records for problem in problems] == [(f"{tmp_path}/val/bee/photo.heic",)]


def test_training_skips_a_damaged_image(tmp_path):
    folders(tmp_path, "train")
    (tmp_path / "train/bee/2.PNG").write_bytes(b"<html>")
    dataset = LabelledImages(str(tmp_path), "train", pipeline=[LoadImage()], max_refetch=1000)
    assert {dataset[index]["gt_label"] for index in range(5)} == {0, 2}


def test_a_training_class_needs_an_image(tmp_path):
    folders(tmp_path, "train")
    (tmp_path / "train/wasp").mkdir()
    with pytest.raises(InputError, match="no image of 'wasp'"):
        LabelledImages(str(tmp_path), "train")


def test_a_pickle_that_would_create_a_file_creates_none(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "created",)

    (tmp_path / "batches.meta").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match=r"Cannot read .*batches\.meta"):
        val(tmp_path)
    assert not (tmp_path / "created").exists()
