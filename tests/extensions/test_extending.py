"""A task and a data layout, each added from one file outside the package."""

import json
import runpy
import shutil
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
from mmengine import Config

from mmvisreason import apis
from mmvisreason.datasets.layouts import LAYOUTS
from tests import runs

pytestmark = pytest.mark.runs
HERE = Path(__file__).parent
BOXES_ONLY = {
    "model.roi_head.mask_head": None,
    "train_dataloader.dataset.pipeline.1.with_mask": False,
    "val_evaluator.metric": "bbox",
    "test_evaluator.metric": "bbox",
}


def test_a_task_trains_scores_and_predicts(tmp_path):
    config = Config(runpy.run_path(str(HERE / "brightness_task.py"))["CONFIG"])
    for split, levels in (("train", range(0, 256, 16)), ("val", (40, 200))):
        (tmp_path / split).mkdir()
        for level in levels:
            cv2.imwrite(f"{tmp_path}/{split}/{level}.png", np.full((8, 16, 3), level, np.uint8))
    assert apis.check(config, data_root=tmp_path).problems == []
    flags = dict(data_root=tmp_path, work_dir=tmp_path / "run", precision="fp32")
    scores = apis.train(config, epochs=20, **flags)
    assert scores["level/error"] < 0.01
    assert apis.test(config, tmp_path / "run/epoch_20.pth", **flags) == scores
    done = apis.predict(
        tmp_path / "run/best.pth", tmp_path / "val", tmp_path / "out", config=config
    )
    found = [record["scores"][0] for record in json.loads(done.file.read_text())]
    assert found == pytest.approx([200 / 255, 40 / 255], abs=0.01)
    assert cv2.imread(str(tmp_path / "out/pictures/40.png")).std() > 0


@pytest.fixture
def tables(scenes, tmp_path):
    """The scenes, in the layout that `csv_layout` adds."""
    for split in ("train", "val"):
        shutil.copytree(scenes / split, tmp_path / "data/photos" / split)
        document = json.loads((scenes / f"annotations/instances_{split}.json").read_text())
        names = {own["id"]: own["name"] for own in document["categories"]}
        rows = [
            [f"{split}/{own['image_id']:05}.png", names[own["category_id"]], *map(str, own["bbox"])]
            for own in document["annotations"]
        ]
        (tmp_path / f"data/{split}.csv").write_text("\n".join(map(",".join, rows)))
    with mock.patch.dict(LAYOUTS):
        runpy.run_path(str(HERE / "csv_layout.py"))
        yield tmp_path / "data"


def test_a_layout_trains_scores_and_predicts_as_coco_does(scenes, tables, tmp_path):
    options = BOXES_ONLY | {"metainfo.classes": ["disc", "triangle", "star"]}
    expected = runs.train(scenes, tmp_path / "coco", options)
    scores = runs.train(tables, tmp_path / "csv", options)
    checkpoint = tmp_path / "csv/epoch_2.pth"
    runs.assert_same_weights(checkpoint, tmp_path / "coco/epoch_2.pth")
    assert scores["coco/bbox_AR@100"] == pytest.approx(expected["coco/bbox_AR@100"])
    assert scores["coco/bbox_AR@100"] > 0
    assert runs.score(tables, checkpoint, tmp_path / "test", options, plots=True) == scores
    assert apis.test(tmp_path / f"csv/{runs.CONFIG}.py", checkpoint, work_dir=tmp_path) == scores
    assert len(apis.Inferencer(checkpoint)(tables / "photos/val")) == 5


def test_ivr_builds_its_graph_from_any_layout(tables, tmp_path):
    config = runs.ROOT / "tools/benchmarks/configs/ivr_scenes.py"
    assert "region/class_AP" in apis.train(config, data_root=tables, work_dir=tmp_path, epochs=1)
    assert f"graph is built from {tables}/train.csv" in runs.log_of(tmp_path)
