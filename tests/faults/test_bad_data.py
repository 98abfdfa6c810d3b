"""The ways in which classes, annotations and images spoil OpenMMLab jobs."""

import json
import pickle

import numpy as np
import pytest
from torch.utils.data import DataLoader

from mmvisreason.cli import main
from mmvisreason.datasets import LabelledImages
from mmvisreason.datasets.scenes import write_scenes
from mmvisreason.engine.loaders import seed_host
from mmvisreason.errors import InputError
from tests.datasets.test_coco import dataset
from tests.pictures import DAMAGE, as_jpeg, zero_the_middle
from tests.runs import editing, load, log_of, score, train, write_config

pytestmark = pytest.mark.runs

LOADING = [dict(type="LoadImageFromFile")]


def stops_before_the_first_step(message, data, work_dir, options=None, **kwargs):
    with pytest.raises(InputError, match=message):
        train(data, work_dir, options, **kwargs)
    assert "Epoch(train)" not in log_of(work_dir)


def scores_of(trained):
    return json.loads((trained / "metrics.json").read_text())


def test_unmatched_class_names_stop_the_run(scenes, tmp_path):
    message = r"classes: 'Disc'.*data: 'disc', 'triangle'.*Did you mean 'disc'"
    stops_before_the_first_step(message, scenes, tmp_path, {"metainfo.classes": ["Disc", "star"]})


def test_labels_and_heads_follow_the_classes(scenes, tmp_path):
    options = {"metainfo.classes": ["star", "disc"], "model.roi_head.mask_head.num_classes": 80}
    scores = train(scenes, tmp_path, options, max_iters=1)
    assert {key.split("/")[2] for key in scores if "bbox_mAP/" in key} == {"star", "disc"}
    state = load((tmp_path / "last_checkpoint").read_text())["state_dict"]
    assert len(state["roi_head.mask_head.conv_logits.bias"]) == 2
    assert len(state["roi_head.bbox_head.fc_cls.bias"]) == 3
    assert "objects of 'triangle'" in log_of(tmp_path)


def test_a_labelling_tools_file_scores_as_the_clean_one(own_scenes, trained, tmp_path):
    with editing(own_scenes, "val") as document:
        for category in document["categories"]:
            category["id"] = str(10 - category["id"])
        for image in document["images"]:
            name = f"día 1/nº {image['id']}.png"
            (own_scenes / "val/día 1").mkdir(exist_ok=True)
            (own_scenes / "val" / image["file_name"]).rename(own_scenes / "val" / name)
            image.update(id=f"frame-{image['id']}", file_name=name.replace("/", "\\"), width=128.0)
        for item in document["annotations"]:
            del item["area"], item["iscrowd"]
            item.update(image_id=f"frame-{item['image_id']}", attributes=dict(occluded=False))
            item["category_id"] = 10.0 - item["category_id"]
    text = json.dumps(document, sort_keys=True, indent="\t", ensure_ascii=False)
    (own_scenes / "annotations/instances_val.json").write_text(text, "utf-8-sig", newline="\r\n")
    scores = score(own_scenes, trained / "epoch_3.pth", tmp_path)
    assert scores == pytest.approx(scores_of(trained), rel=1e-12)  # Summed in another order.


def test_a_moved_data_set_takes_its_evaluator_along(scenes, trained, tmp_path):
    left_behind = "test_evaluator = dict(ann_file='data/coco/annotations/instances_val2017.json')"
    write_config(tmp_path, left_behind).rename(tmp_path / "base.py")
    config = write_config(tmp_path, f"data_root = {str(scenes)!r}", "base.py")
    assert score(None, trained / "epoch_3.pth", tmp_path, config=config) == scores_of(trained)


def test_repeated_ids_in_the_validation_file_stop_the_run(own_scenes, tmp_path):
    with editing(own_scenes, "val") as document:
        document["annotations"][-1]["id"] = 1
    stops_before_the_first_step(r"id 1 is on .*00001\.png.*00005\.png", own_scenes, tmp_path)


def test_the_detection_limit_is_raised_and_a_low_one_is_warned_of(own_scenes, trained, tmp_path):
    boxes = [[8 * (at % 15), 8 * (at // 15), 6, 6] for at in range(150)]
    with editing(own_scenes, "val") as document:
        document["annotations"] = [dict(image_id=1, category_id=1, bbox=box) for box in boxes]
    perfect, out = tmp_path / "perfect.json", tmp_path / "scores.json"
    perfect.write_text(json.dumps([dict(item, score=1) for item in document["annotations"]]))
    files = [own_scenes / "annotations/instances_val.json", perfect, "--out", out]
    assert main(["score", *map(str, files), "--max-detections", "300"]) == 0
    figures = json.loads(out.read_text())
    assert [figures[f"coco/bbox_mAP{key}"] for key in ("", "_50", "/disc")] == pytest.approx(
        [1] * 3
    )
    score(own_scenes, trained / "epoch_3.pth", tmp_path, {"test_evaluator.metric": "bbox"})
    assert "Raise `test_evaluator.max_detections`" in log_of(tmp_path)
    assert "00001.png has 150. Raise `model.test_cfg.rcnn.max_per_img`" in log_of(tmp_path)


@pytest.mark.parametrize("split", ["train", "val"])
def test_an_image_that_exif_turns_stops_the_run(own_scenes, tmp_path, split):
    as_jpeg(own_scenes / split / "00004.png", orientation=6)
    message = rf"{split}/00004\.png has height and width \(128, 96\).*color_ignore_orientation"
    stops_before_the_first_step(message, own_scenes, tmp_path)


def test_exif_can_be_ignored_as_the_message_says(own_scenes, trained, tmp_path):
    as_jpeg(own_scenes / "val/00004.png")
    upright = score(own_scenes, trained / "epoch_3.pth", tmp_path)
    data = (own_scenes / "val/00004.png").read_bytes()
    as_jpeg(own_scenes / "val/00004.png", orientation=6)
    tagged = (own_scenes / "val/00004.png").read_bytes()
    tables = b"\xff\xdb"  # The pixels start here, and saving again has changed them.
    (own_scenes / "val/00004.png").write_bytes(
        tagged[: tagged.index(tables)] + data[data.index(tables) :]
    )
    option = {"test_dataloader.dataset.pipeline.0.color_type": "color_ignore_orientation"}
    assert score(own_scenes, trained / "epoch_3.pth", tmp_path, option) == upright


def test_training_skips_and_logs_a_few_bad_images(own_scenes, tmp_path):
    (own_scenes / "train/00002.png").unlink()
    zero_the_middle(own_scenes / "train/00007.png")  # Its header does not show that.
    train(own_scenes, tmp_path, validate=False)
    assert log_of(tmp_path).count("00002.png is missing") == 1
    assert log_of(tmp_path).count("00007.png is damaged") == 1
    assert (tmp_path / "epoch_2.pth").exists()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_skipped_image_is_replaced_repeatably(own_scenes, damage):
    DAMAGE[damage](own_scenes / "train/00001.png")
    data, drawn = dataset(own_scenes, pipeline=LOADING), []
    for seed in (0, 1, 2, 3) * 2:
        seed_host(seed)
        drawn.append(data[0]["img_id"])
    assert 1 not in drawn
    assert drawn[:4] == drawn[4:]


def test_classifiers_skip_bad_images_in_training_alone(own_scenes):
    (own_scenes / "train/00001.png").write_bytes(b"")
    (own_scenes / "train").rename(own_scenes / "val/shapes")
    (own_scenes / "val").rename(own_scenes / "train")
    options = dict(split="train", pipeline=[dict(type="mmvisreason.LoadImage")])
    seed_host(0)
    assert "00001.png" not in LabelledImages(str(own_scenes), **options)[0]["img_path"]
    with pytest.raises(InputError, match=r"00001\.png is empty"):
        LabelledImages(str(own_scenes), test_mode=True, **options)[0]


def test_ignore_empty_hides_no_image(own_scenes):
    for path in sorted((own_scenes / "train").iterdir())[:3]:
        path.write_bytes(b"")
    data = dataset(own_scenes, pipeline=[dict(type="LoadImageFromFile", ignore_empty=True)])
    with pytest.raises(InputError, match="Over 2 are bad"):
        [data[at] for at in range(3)]


def test_the_limit_of_bad_images_counts_over_all_workers(tmp_path):
    write_scenes(tmp_path, "train", 48, seed=0, size=(32, 32))
    paths = sorted((tmp_path / "train").iterdir())

    def errors_of_an_epoch():
        samples = iter(DataLoader(dataset(tmp_path, pipeline=LOADING), None, num_workers=2))
        errors = []
        for _ in paths:
            try:
                next(samples)
            except InputError as error:
                errors.append(str(error))
        assert not list(samples)  # Its end stops the workers.
        return errors

    for path in paths[:10]:
        path.write_bytes(b"")
    assert errors_of_an_epoch() == []
    paths[10].write_bytes(b"")
    assert "Over 10 are bad" in errors_of_an_epoch()[0]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_validation_image_stops_the_run(own_scenes, tmp_path, damage):
    DAMAGE[damage](own_scenes / "val/00003.png")
    stops_before_the_first_step(r"val/00003\.png is", own_scenes, tmp_path)


def test_scoring_never_skips(own_scenes, trained, tmp_path):
    zero_the_middle(own_scenes / "val/00003.png")
    with pytest.raises(InputError, match=r"val/00003\.png is damaged"):
        score(own_scenes, trained / "epoch_3.pth", tmp_path)
    assert not (tmp_path / "metrics.json").exists()


def test_workers_read_flat_arrays_alone(own_scenes):
    data = dataset(own_scenes, pipeline=[dict(type="mmdet.LoadAnnotations", with_mask=True)])
    before = pickle.dumps([data.pipeline_input(at) for at in range(len(data))])
    for owner in (data, data.file):  # Empty whatever holds a Python object for each record.
        for name, value in vars(owner).items():
            boxed = isinstance(value, np.ndarray) and value.dtype == object
            if (boxed or isinstance(value, list | dict | set)) and len(value) >= 8:
                setattr(owner, name, None)
    assert pickle.dumps([data.pipeline_input(at) for at in range(len(data))]) == before
