"""Lists, damaged files and the output folder, whatever the release."""

import shutil
import sys

import pytest

from tests.prepare.support import SIZE, boxes, converted, one_object, photograph, prepare, remarks
from tests.runs import finish, start

pytestmark = pytest.mark.runs

LISTS = {
    "objectnames.txt": "- \nvan \ncar \nbus \nyak \n",
    "objectcounts.txt": "9\n5\n70\n4\n6\n",
    "mval.txt": "images/validation/other/folder/ADE_val_00000002.jpg\n",
    "mtest.txt": "images\\validation\\ADE_val_00000000.jpg\r\n\r\n",
}


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "data/ADE20K_2016_07_26"
    for number, name in enumerate(["van", "car", "car", "bus"]):
        one_object(root, f"training/s/street/ADE_train_0000000{number}", name)
    for number, name in enumerate(["van", "van", "car"]):
        one_object(root, f"validation/misc/ADE_val_0000000{number}", name)
    return root


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data/ade"


def with_lists(root, out, **changes):
    folder = root.parent.parent / "lists"
    folder.mkdir(exist_ok=True)
    for name, text in LISTS.items():
        if (text := changes.get(name.removesuffix(".txt"), text)) is not None:
            (folder / name).write_text(text, encoding="utf-8-sig")
    return prepare("ade", root, out, "--lists", folder, "--min-count", 5)


def classes(out, split="train"):
    return [category["name"] for category in converted(out, split)["categories"]]


def images(out, split):
    return [int(image["id"][-8:]) for image in converted(out, split)["images"]]


def test_without_lists_the_training_counts_give_the_classes(root, out, capsys):
    assert prepare("ade", root, out, "--min-count", 2) == 0
    assert classes(out) == classes(out, "val") == ["car"]
    printed = capsys.readouterr()
    assert "4 images, 2 instances (2 more are of no class)" in printed.out
    assert "train: 4/4 images" in printed.err


def test_lists_give_the_classes_in_order_and_the_splits_by_stem(root, out):
    assert with_lists(root, out) == 0
    assert classes(out) == classes(out, "test") == ["van", "car", "yak"]
    assert (images(out, "val"), images(out, "test")) == ([2], [0])
    assert [name for name, _ in boxes(out)] == ["van", "car", "car"]
    assert "ADE_val_00000001" in remarks(out)
    assert (out / "val" / converted(out, "test")["images"][0]["file_name"]).is_file()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(objectcounts=None), "objectcounts.txt: No such file"),
        (dict(objectcounts="9\n5\n"), "has 5 entries, but"),
        (dict(objectcounts="9\n5\n1,070\n4\n6"), "line 3: '1,070' is no count"),
        (dict(objectcounts="1\n" * 5), "no count of 5 or more"),
        (dict(objectnames="a\nb\nc\nb\ne"), "line 4 repeats 'b'"),
        (dict(objectnames="a\nb\nc\nd\ne"), "None of the 4 classes"),
        (dict(mtest="ADE_val_00000002"), "mtest.txt, line 1 repeats"),
        (dict(mval="ADE_val_00000007.jpg"), "line 1: 'ADE_val_00000007.jpg' is not among"),
        (dict.fromkeys(["objectnames", "objectcounts", "mval", "mtest"]), "holds no lists"),
    ],
)
def test_a_bad_list_is_named(root, out, capsys, changes, message):
    assert with_lists(root, out, **changes) == 2
    assert message in capsys.readouterr().err
    assert not list(out.rglob("*.json"))


@pytest.mark.parametrize("ending", ["_seg.png", "_atr.txt", ".jpg"])
def test_a_damaged_file_stops_it_unless_it_may_be_skipped(root, out, capsys, ending):
    path = root / f"images/training/s/street/ADE_train_00000001{ending}"
    path.unlink() if ending == "_atr.txt" else path.write_bytes(path.read_bytes()[:40])
    assert prepare("ade", root, out) == 2
    assert str(path) in capsys.readouterr().err
    assert prepare("ade", root, out, "--skip-damaged") == 0
    assert images(out, "train") == [0, 2, 3]
    assert str(path) in remarks(out)


def test_a_photograph_must_load_at_the_annotated_size(root, out):
    for number, (size, orientation) in enumerate([(SIZE, 6), (SIZE[::-1], 6), ((9, 9), 1)]):
        photograph(
            root / f"images/training/s/street/ADE_train_0000000{number}.jpg", size, orientation
        )
    prepare("ade", root, out)
    assert images(out, "train") == [1, 3]
    assert remarks(out).count("not the annotated one") == 2


def test_the_defaults_are_the_configs_and_need_no_torch(root, out, tmp_path):
    prepare("ade", root, tmp_path / "one")
    code = (
        "import sys; from mmvisreason.cli import main; "
        "main('prepare ade data --min-count 1 --workers 3'.split()); "
        "assert 'torch' not in sys.modules"
    )
    finish(start(sys.executable, "-c", code, cwd=tmp_path))
    assert converted(out) == converted(tmp_path / "one")
    moved = (tmp_path / "data").rename(tmp_path / "mounted") / "ade"
    assert (moved / "train" / converted(moved)["images"][0]["file_name"]).is_file()


def test_converting_again_leaves_nothing_stale(root, out):
    with_lists(root, out)
    root = root.rename(root.with_name("elsewhere"))
    assert prepare("ade", root, out) == 0
    assert not (out / "annotations/instances_test.json").exists()
    assert (out / "val").resolve() == root / "images/validation"


@pytest.mark.parametrize(
    "name", ["annotations/instances_val.json", "annotations/remarks.txt", "train/own.jpg"]
)
def test_the_users_own_files_are_never_replaced(root, out, capsys, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("{}")
    assert prepare("ade", root, out) == 2
    assert "would be replaced" in capsys.readouterr().err
    assert (out / name).read_text() == "{}"


def test_a_folder_must_hold_one_release_and_each_image_once(root, out, capsys):
    assert prepare("ade", root / "images/training", out) == 2
    assert "has no images/training" in capsys.readouterr().err
    shutil.copytree(root, root.with_name("copy"))
    assert prepare("ade", root.parent, out) == 2
    assert "several releases" in capsys.readouterr().err
    one_object(root, "training/misc/ADE_train_00000001")
    assert prepare("ade", root, out) == 2
    assert "ADE_train_00000001 is in" in capsys.readouterr().err
