"""The ways in which ranks, launchers and containers spoil OpenMMLab jobs."""

import os
import shutil
from types import SimpleNamespace

import pytest

from mmvisreason.cli import main
from mmvisreason.errors import InputError
from tests.runs import (
    CONFIG,
    TEST,
    TRAIN,
    editing,
    finish,
    flags,
    log_of,
    metrics,
    score,
    start,
    train,
    two_nodes,
)

pytestmark = pytest.mark.runs


def test_two_ranks_train_with_empty_images_and_score_as_one_rank(own_scenes, trained, tmp_path):
    with editing(own_scenes, "train") as document:
        document["annotations"] = [a for a in document["annotations"] if a["image_id"] <= 2]
    work_dir = tmp_path / "a folder"
    keep_empty = ["train_dataloader.dataset.filter_cfg=None", f"load_from={trained}/epoch_3.pth"]
    keep_empty.append("optim_wrapper.optimizer.lr=1e-6")  # Or it learns to detect nothing.
    finish(start(TRAIN, CONFIG, 2, *flags(own_scenes, work_dir, *keep_empty), cwd="/proc"))
    assert "2 ranks × 2 images" in log_of(work_dir)
    assert metrics(work_dir)["coco/bbox_AR@100"] > 0
    one_rank = score(own_scenes, work_dir / "epoch_2.pth", tmp_path / "test")
    assert one_rank == pytest.approx(metrics(work_dir), abs=1e-9)


@pytest.mark.slow
def test_two_jobs_share_a_node(scenes, trained, tmp_path):
    folders = [tmp_path / "a", tmp_path / "b"]
    checkpoint = trained / "epoch_3.pth"
    jobs = [start(TEST, CONFIG, checkpoint, 2, "--show-dir", f, *flags(scenes, f)) for f in folders]
    for job, folder in zip(jobs, folders, strict=True):
        finish(job)
        assert metrics(folder) == pytest.approx(metrics(trained), abs=1e-9)
        assert len(list(folder.glob("*.png"))) == 5


@pytest.mark.parametrize("spelling", ["--local-rank", "--local_rank"])
def test_both_spellings_of_the_local_rank(monkeypatch, spelling):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    os.environ.pop("LOCAL_RANK", None)
    monkeypatch.setattr("mmvisreason.apis.train", lambda *_, **__: None)
    assert main(["train", CONFIG, f"{spelling}=3"]) == 0
    assert os.environ["LOCAL_RANK"] == "3"


@pytest.mark.parametrize("key", ["train_dataloader", "val_dataloader"])
def test_a_small_dev_shm_is_named_before_the_first_step(scenes, tmp_path, monkeypatch, key):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=2**19))
    with pytest.raises(InputError, match=rf"--shm-size=1g.*{key}\.num_workers=0"):
        train(scenes, tmp_path, {f"{key}.num_workers": 8})
    assert "Epoch(train)" not in log_of(tmp_path)


@pytest.mark.slow
def test_two_nodes_without_a_shared_folder_train_resume_and_score(scenes, tmp_path):
    for more in (["--max-iters", 1], ["--resume"]):
        for node in two_nodes(tmp_path, TRAIN, CONFIG, 1, *flags(scenes, "work"), *more):
            finish(node)
    work = tmp_path / "0/work"
    assert "Continuing after step 1 of 4" in log_of(work)
    assert not list((tmp_path / "1").rglob("*.pth"))
    assert score(scenes, work / "epoch_2.pth", tmp_path / "alone") == pytest.approx(metrics(work))
