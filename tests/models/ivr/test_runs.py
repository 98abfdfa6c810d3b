"""IVR through the commands: where its graph comes from, and what a checkpoint carries."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from mmvisreason import apis
from mmvisreason.config.loading import load_config
from mmvisreason.errors import InputError
from mmvisreason.knowledge import KnowledgeGraph, write_graph
from tests.runs import ROOT, editing, finish, load, log_of, start
from tools.benchmarks.ivr_scenes import CONFIGS, run_case

pytestmark = pytest.mark.runs

REGIONS, DETECTOR = CONFIGS / "ivr_scenes.py", CONFIGS / "faster_rcnn_ivr_scenes.py"
GRAPH = KnowledgeGraph(
    ["disc", "triangle", "star"],
    ["outshines"],
    np.array([[0, 2, 0], [0, 2, 1]]),
    np.array([0.25, 0.75]),
    np.eye(3),
)
PREFIX = "reasoning.global_module.graph"


def train(config, data, work_dir, options=(), **kwargs):
    options = {"train_cfg.max_epochs": 2, "train_cfg.val_interval": 2, **dict(options)}
    options |= {"randomness.seed": 0}
    return apis.train(
        config, data_root=data, work_dir=work_dir, precision="fp32", cfg_options=options, **kwargs
    )


def state(work_dir):
    return load((work_dir / "last_checkpoint").read_text())["state_dict"]


@pytest.fixture(scope="module")
def run(scenes, tmp_path_factory):
    """A run whose graph file is gone."""
    folder = tmp_path_factory.mktemp("ivr")
    write_graph(folder / "graph.json", GRAPH)
    metrics = train(REGIONS, scenes, folder, {"knowledge_graph": str(folder / "graph.json")})
    (folder / "graph.json").unlink()
    return folder, metrics


def test_the_checkpoint_carries_its_graph(run, scenes, tmp_path):
    folder, metrics = run
    config, weights = folder / REGIONS.name, folder / "epoch_2.pth"
    scores = apis.test(config, weights, work_dir=tmp_path, plots=False)
    assert {"region/class_AP", "region/baseline/class_AP", "region/local_2/class_AC"} < set(scores)
    assert scores.items() <= metrics.items()
    graph = apis.init_model(config, weights).reasoning.global_module.graph
    assert graph.edge_types == GRAPH.edge_types and graph.edges.tolist() == GRAPH.edges.tolist()
    assert graph.class_vectors.equal(torch.eye(3))


def test_a_run_resumes_without_the_graph_file(run, scenes, tmp_path):
    earlier = shutil.copy(run[0] / "epoch_1.pth", tmp_path)
    options = {"knowledge_graph": str(run[0] / "graph.json")}
    train(REGIONS, scenes, tmp_path / "again", options, resume=earlier)
    torch.testing.assert_close(state(tmp_path / "again"), state(run[0]), rtol=0, atol=0)


@pytest.mark.parametrize("change", ["nothing", "edges", "classes"])
def test_fine_tuning_keeps_the_reasoning_only_for_its_own_graph(run, own_scenes, tmp_path, change):
    options = {"load_from": str(run[0] / "epoch_2.pth"), "optim_wrapper.optimizer.lr": 1e-12}
    if change == "edges":
        write_graph(tmp_path / "other.json", replace(GRAPH, weights=GRAPH.weights[::-1]))
        options["knowledge_graph"] = str(tmp_path / "other.json")
    for split in ("train", "val") if change == "classes" else ():
        with editing(own_scenes, split) as document:
            document["categories"][0]["name"] = "coin"
    train(REGIONS, own_scenes, tmp_path / "run", options, validate=False)
    before, after = state(run[0]), state(tmp_path / "run")
    torch.testing.assert_close(after["backbone.conv1.weight"], before["backbone.conv1.weight"])
    key = "reasoning.local_module.readout.first.weight"
    assert torch.allclose(after[key], before[key]) == (change == "nothing")
    assert (after[f"{PREFIX}.weights"].tolist() == [0.25, 0.75]) == (change == "nothing")


def test_users_own_keys_and_a_first_image_without_regions_do_no_harm(own_scenes, tmp_path):
    with editing(own_scenes, "train") as document:
        document["categories"][0]["hypernyms"] = "shape"
    with editing(own_scenes, "val") as document:
        document["annotations"] = [own for own in document["annotations"] if own["image_id"] > 1]
    options = {"val_dataloader.batch_size": 1, "default_hooks.checkpoint.save_best": "class_AP"}
    train(REGIONS, own_scenes, tmp_path, options)
    assert (tmp_path / "best.pth").is_file()


def test_a_graph_of_other_classes_is_refused(scenes, tmp_path):
    write_graph(tmp_path / "graph.json", replace(GRAPH, classes=["disc", "star", "triangle"]))
    with pytest.raises(InputError, match=r"Class 1 is 'star' in .*graph.json, but 'triangle'"):
        train(REGIONS, scenes, tmp_path, {"knowledge_graph": str(tmp_path / "graph.json")})


def test_boxes_that_are_not_resized_with_their_image_are_refused(scenes, tmp_path):
    cfg = load_config("ivr_r18_coco_small")
    steps = cfg.val_dataloader.dataset.pipeline
    steps[1], steps[2] = steps[2], steps[1]  # The order of mmdet's test pipelines.
    with pytest.raises(InputError, match=r"val_dataloader.*before it resizes"):
        train(cfg, scenes, tmp_path)


def test_the_head_starts_from_a_plain_detector(scenes, tmp_path):
    plain = load_config(DETECTOR)
    del plain.model.roi_head.reasoning, plain.model.roi_head.context_size
    plain.model.roi_head.type = "mmvisreason.BatchedRoIHead"
    train(plain, scenes, tmp_path / "plain", validate=False)
    options = {
        "load_from": str(tmp_path / "plain/epoch_2.pth"),
        "optim_wrapper.optimizer.lr": 1e-12,
    }
    assert "coco/bbox_mAP" in train(DETECTOR, scenes, tmp_path / "ivr", options)
    key = "roi_head.bbox_head.fc_cls.weight"
    torch.testing.assert_close(state(tmp_path / "ivr")[key], state(tmp_path / "plain")[key])
    assert "The knowledge graph is built from" in log_of(tmp_path / "ivr")
    with pytest.raises(InputError, match=r"Missing: roi_head\.reasoning"):
        apis.test(DETECTOR, options["load_from"], data_root=scenes, work_dir=tmp_path / "test")


@pytest.mark.slow
@pytest.mark.parametrize(("config", "key"), [(REGIONS, "class_AP"), (DETECTOR, "bbox_mAP")])
def test_two_ranks_train_and_score(scenes, tmp_path, config, key):
    flags = ["--data-root", scenes, "--work-dir", tmp_path]
    small = ["--cfg-options", "train_dataloader.batch_size=2"]
    job = start(ROOT / "tools/dist_train.sh", config, 2, *flags, *small)
    assert key in finish(job)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["near-local", "far-global"])
def test_it_reasons(case, tmp_path):
    scores = run_case(case, tmp_path, seed=1)
    assert scores["baseline"] < 0.6 and scores["final"] >= 0.9
