import json

import cv2
import pytest

from tests import runs

pytestmark = pytest.mark.runs


def test_plots_count_every_object_and_leave_the_scores_alone(scenes, trained, tmp_path):
    scores = runs.score(scenes, trained / "epoch_3.pth", tmp_path, plots=True)
    assert scores == json.loads((trained / "metrics.json").read_text())
    for name in ("class_ap", "precision_recall", "confusion", "worst"):
        assert cv2.imread(str(tmp_path / f"plots/{name}.png")).std() > 0
    pairs = json.loads((tmp_path / "plots/confusion.json").read_text())
    truth = json.loads((scenes / "annotations/instances_val.json").read_text())
    for category in truth["categories"]:
        objects = sum(one["category_id"] == category["id"] for one in truth["annotations"])
        assert sum(pair["count"] for pair in pairs if pair["truth"] == category["name"]) == objects


def test_a_set_without_labels_gets_the_same_result_files(own_scenes, trained, tmp_path):
    def results():
        return [(tmp_path / f"results.{kind}.json").read_text() for kind in ("bbox", "segm")]

    runs.score(own_scenes, trained / "epoch_3.pth", tmp_path)
    labelled = results()
    for path in tmp_path.glob("results.*"):
        path.unlink()
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/worst.png").touch()
    with runs.editing(own_scenes, "val") as document:
        del document["annotations"]
    assert runs.score(own_scenes, trained / "epoch_3.pth", tmp_path, plots=True) == {}
    assert results() == labelled
    assert not list((tmp_path / "plots").iterdir())
    assert "no annotations" in runs.log_of(tmp_path)
