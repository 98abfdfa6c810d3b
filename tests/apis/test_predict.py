import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch

from mmvisreason import apis
from mmvisreason.cli import main
from mmvisreason.errors import InputError
from mmvisreason.visualization import DrawDetections
from tests import runs
from tests.fine_grained import tiny, write_digits
from tests.pictures import DAMAGE, as_jpeg

pytestmark = pytest.mark.runs

BENCHMARKS = runs.ROOT / "tools/benchmarks/configs"


@pytest.fixture(scope="module")
def detector(trained):
    return apis.Inferencer(trained / "epoch_3.pth")


@pytest.fixture(scope="module")
def regions(scenes, tmp_path_factory):
    """A region classifier's checkpoint."""
    folder, options = tmp_path_factory.mktemp("regions"), {"train_cfg.max_epochs": 1}
    config = BENCHMARKS / "ivr_scenes.py"
    apis.train(config, data_root=scenes, work_dir=folder, validate=False, cfg_options=options)
    return folder / "epoch_1.pth"


def predict(checkpoint, out_dir, *arguments, status=0):
    words = ["predict", checkpoint, *arguments, "--out-dir", out_dir]
    assert main(list(map(str, words))) == status
    return status or json.loads((out_dir / "predictions.json").read_bytes())


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file())


def test_it_gives_the_detections_that_test_scored(scenes, trained, tmp_path):
    runs.score(scenes, trained / "epoch_3.pth", tmp_path)
    records = predict(trained / "epoch_3.pth", tmp_path, scenes / "val", "--batch-size", 1)
    boxes, masks = [], []
    for image_id, record in enumerate(records, 1):
        columns = (record[key] for key in ("labels", "scores", "bboxes", "masks"))
        for label, score, (x, y, right, bottom), mask in zip(*columns, strict=True):
            common = dict(image_id=image_id, category_id=label + 1, score=score)
            boxes.append(dict(common, bbox=[x, y, right - x, bottom - y]))
            masks.append(dict(common, segmentation=mask))
        assert record["classes"] == [["disc", "triangle", "star"][n] for n in record["labels"]]
    assert len(boxes) > 20
    assert boxes == json.loads((tmp_path / "results.bbox.json").read_text())
    assert masks == json.loads((tmp_path / "results.segm.json").read_text())
    assert files_in(tmp_path / "pictures") == files_in(scenes / "val")


def test_an_images_neighbours_do_not_change_its_result(detector, scenes):
    whole = [cv2.imread(str(path)) for path in sorted((scenes / "train").iterdir())]
    images = [image[: 96 - 30 * (at % 3), : 128 - 70 * (at % 2)] for at, image in enumerate(whole)]
    for together, alone in zip(detector(images), detector(images, batch_size=1), strict=True):
        assert together.size == alone.size
        np.testing.assert_allclose(together.scores, alone.scores, atol=1e-5)
        np.testing.assert_allclose(together.bboxes[0], alone.bboxes[0], atol=1e-2)


def test_arrays_give_what_their_files_do(detector, scenes):
    files = detector(scenes / "val")
    arrays = np.stack([cv2.imread(str(one.path)) for one in files])
    before = arrays.copy()
    for given in (arrays, list(arrays), iter(arrays)):
        for one, other in zip(files, detector(given), strict=True):
            assert one.to_dict() | dict(image=None) == other.to_dict()
    assert np.array_equal(detector.draw(files[-1], 0), detector.draw(other, 0))
    assert np.array_equal(arrays, before)
    grey = arrays[0, ..., 0]
    assert detector(grey)[0].to_dict() == detector(np.dstack([grey] * 3))[0].to_dict()
    for wrong in (arrays[0] / 255, arrays[0].transpose(2, 0, 1), torch.zeros(3, 8, 8), None):
        with pytest.raises(InputError, match="uint8"):
            detector(wrong)


def test_a_stream_reads_only_a_little_ahead(detector):
    def frames():
        for _ in range(100):
            yield np.zeros((96, 128, 3), np.uint8)
        pytest.fail("The whole video was read.")

    assert next(detector.stream(frames(), batch_size=2)).size == (96, 128)


def test_bad_images_are_reported_and_the_rest_go_on(own_scenes, trained, tmp_path, capsys):
    folder = own_scenes / "train"
    spoiled = dict(zip(sorted(folder.iterdir()), DAMAGE.keys() - {"missing"}, strict=False))
    for path, kind in spoiled.items():
        DAMAGE[kind](path)
    cv2.imwrite(str(folder / "thread.png"), np.zeros((1, 5000), np.uint8))
    (folder / "zombie.png").symlink_to("absent.png")
    as_jpeg(folder / "00008.png", orientation=6)
    records = predict(trained / "epoch_3.pth", tmp_path / "out", folder)
    bad = [record["image"] for record in records if "error" in record]
    assert bad == [*map(str, spoiled), str(folder / "thread.png"), str(folder / "zombie.png")]
    assert len(files_in(tmp_path / "out/pictures")) == len(records) - len(bad) == 4
    assert (records[7]["height"], records[7]["width"]) == (128, 96)
    assert "6 could not be used" in capsys.readouterr().out
    predict(trained / "epoch_3.pth", tmp_path / "out", bad[0], status=2)
    assert json.loads((tmp_path / "out/predictions.json").read_text()) == records


def test_each_input_gets_a_picture_of_its_own(scenes, trained, tmp_path):
    names = ["a/[1].png", "a/x.bmp", "a/x.png", os.fsdecode(b"a/\xff.png"), "b/deep/x.png"]
    names.append(f"b/{'long' * 62}.png")
    for name in [*names, "a/notes.txt", "a/.hidden.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scenes / "val/00001.png", tmp_path / name)
    inputs = [tmp_path / "a/[1].png", tmp_path / "a", tmp_path / "b/**/*.png"]
    for _ in range(2):  # The second call finds the first one's pictures among its inputs.
        records = predict(trained / "epoch_3.pth", tmp_path / "a/out", *inputs)
        assert [record["image"] for record in records] == [str(tmp_path / name) for name in names]
    assert files_in(tmp_path / "a/out/pictures") == [n.replace("bmp", "bmp.png") for n in names]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vall"], "no file or folder at"),
        (["val/*.jpg"], "no file or folder at"),
        (["val/absent.png"], "No such file"),
        (["annotations"], "holds no image"),
        (["val", "--explain"], "Only IVR, ACNet and VSRAM"),
        (["val", "--boxes", "annotations/instances_val.json"], "Only a region classifier"),
    ],
)
def test_a_fault_is_one_message(own_scenes, trained, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(own_scenes)
    predict(trained / "epoch_3.pth", own_scenes / "out", *arguments, status=2)
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_no_image_of_the_users_is_replaced_or_passed_over(own_scenes, trained):
    checkpoint, before = trained / "epoch_3.pth", (own_scenes / "train/00001.png").read_bytes()
    with pytest.raises(InputError, match="could replace"):
        runs.score(
            own_scenes, checkpoint, own_scenes / "w", draw=DrawDetections(own_scenes / "train")
        )
    (own_scenes / "train").rename(own_scenes / "pictures")
    predict(checkpoint, own_scenes, own_scenes / "val", status=2)
    assert len(predict(checkpoint, own_scenes, own_scenes, "--no-pictures")) == 13
    assert (own_scenes / "pictures/00001.png").read_bytes() == before


def test_regions_get_the_labels_that_test_scored(scenes, regions, tmp_path):
    flags = ["--data-root", scenes, "--work-dir", tmp_path, "--show-dir", tmp_path / "shown"]
    flags += ["--out", tmp_path / "out.pkl", "--cfg-options", "test_dataloader.batch_size=5"]
    assert main(list(map(str, ["test", BENCHMARKS / "ivr_scenes.py", regions, *flags]))) == 0
    tested = [one["pred_instances"] for one in pickle.loads((tmp_path / "out.pkl").read_bytes())]
    boxes = scenes / "annotations/instances_val.json"
    records = predict(regions, tmp_path, scenes / "val", "--boxes", boxes)
    for record, found in zip(records, tested, strict=True):
        for key in ("labels", "scores", "bboxes"):
            assert record[key] == found[key].tolist()
    for name in files_in(scenes / "val"):
        shown, painted = (tmp_path / kind / name for kind in ("shown", "pictures"))
        assert shown.read_bytes() == painted.read_bytes()
    assert len(files_in(tmp_path / "plots")) == 5


def test_regions_from_arrays_and_their_faults(own_scenes, regions):
    model, file = apis.Inferencer(regions), own_scenes / "annotations/instances_val.json"
    (one,) = model(own_scenes / "val/00001.png", boxes=file)
    image = cv2.imread(str(one.path))
    same, empty = model([image, image], boxes=[one.bboxes, []], explain=True)
    np.testing.assert_allclose(same.scores, one.scores, atol=1e-5)
    np.testing.assert_allclose(same.explanation.probabilities[:, -1].amax(1), one.scores, atol=1e-5)
    assert len(empty.labels) == 0
    assert len(model.draw_explanation(empty)) < len(model.draw_explanation(same))

    cv2.imwrite(str(own_scenes / "val/00002.png"), image[:50])
    names = ["val/00002.png", "train/00008.png"]
    resized, unlisted = model([own_scenes / name for name in names], boxes=file)
    assert "annotated as (96, 128)" in resized.error
    assert "is not among the images" in unlisted.error
    for boxes in (None, file, [], [one.bboxes] * 2, one.bboxes, [[[5, 5, 3, 9]]]):
        with pytest.raises(InputError, match="boxes"):
            model(image, boxes=boxes)


def test_a_reasoning_detector_explains_itself(scenes, tmp_path):
    config = BENCHMARKS / "faster_rcnn_ivr_scenes.py"
    runs.train(scenes, tmp_path, config=config, max_iters=1, validate=False)
    (checkpoint,) = tmp_path.glob("*.pth")
    image = scenes / "val/00001.png"
    plain = predict(checkpoint, tmp_path, image, "--no-pictures")
    assert predict(checkpoint, tmp_path, image, "--no-pictures", "--explain") == plain
    assert files_in(tmp_path / "explanations") == ["00001.png"]
    assert not (tmp_path / "pictures").exists()


@pytest.mark.parametrize("name", ["acnet_vgg16_cub", "ram_mnist"])
def test_a_classifier_ranks_as_in_test_and_explains_itself(name, scenes, tmp_path):
    digits = write_digits(tmp_path / "digits")
    apis.train(tiny(name), data_root=digits, work_dir=tmp_path, max_iters=2, validate=False)
    (checkpoint,) = tmp_path.glob("*.pth")
    for label in range(10):
        (folder := tmp_path / f"own/val/{label}").mkdir(parents=True)
        shutil.copy(scenes / f"train/0000{label % 8 + 1}.png", folder)
    out = tmp_path / "out.pkl"
    apis.test(tiny(name), checkpoint, data_root=folder.parents[1], work_dir=tmp_path, out=out)
    tested = torch.stack([one["pred_score"] for one in pickle.loads(out.read_bytes())]).topk(5)
    model = apis.Inferencer(checkpoint)
    found = model(folder.parent, explain=True)
    assert [one.labels.tolist() for one in found] == tested.indices.tolist()
    np.testing.assert_allclose([one.scores for one in found], tested.values, atol=1e-6)
    explained = [one.explanation["scores"].max() for one in found]
    np.testing.assert_allclose(explained, tested.values[:, 0], atol=1e-6)
    assert model.draw_explanation(found[0]).std() > 0
    assert model.draw(found[0]).shape == (384, 512, 3)
    pairs = json.loads((tmp_path / "plots/confusion.json").read_text())
    wanted = [(str(truth), one.classes[0], 1) for truth, one in enumerate(found)]
    assert sorted(tuple(pair.values()) for pair in pairs) == wanted


def test_weights_that_change_between_calls_are_followed_and_threads_agree(trained, scenes):
    model = apis.Inferencer(trained / "epoch_3.pth")
    images = sorted((scenes / "val").iterdir())
    before = [one.to_dict() for image in images for one in model(image)]
    with ThreadPoolExecutor(4) as pool:
        assert [one.to_dict() for own in pool.map(model, images) for one in own] == before
    torch._foreach_mul_([weight.data for weight in model.model.backbone.parameters()], 1.1)
    assert model(images[0])[0].to_dict() != before[0]
