"""The launch scripts, with real processes."""

import json
import signal
import socket
from pathlib import Path

import pytest

from tests.runs import CONFIG, ROOT, SMALL_FLAGS, editing, finish, load, log_of, score, start

TRAIN, TEST = ROOT / "tools/dist_train.sh", ROOT / "tools/dist_test.sh"


def flags(data, work_dir, *options):
    return ["--data-root", data, "--work-dir", work_dir, *SMALL_FLAGS, *options]


def metrics(work_dir):
    return json.loads((work_dir / "metrics.json").read_text())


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


def test_a_fault_in_the_input_is_one_message_and_status_2(tmp_path):
    output = finish(start(TRAIN, CONFIG, 2, *flags(tmp_path / "absent", tmp_path)), status=2)
    assert output.splitlines() == [
        f"error: The data folder {tmp_path / 'absent'} does not exist. Check `--data-root`."
    ]


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        ([CONFIG], {}, "usage"),
        ([CONFIG, "--amp"], {}, "GPUS must be a whole number"),
        ([CONFIG, 2], dict(NNODES="2"), "set MASTER_ADDR and NODE_RANK"),
    ],
)
def test_bad_launch_arguments(arguments, env, message):
    assert message in finish(start(TRAIN, *arguments, **env), status=2)


@pytest.mark.slow
def test_two_jobs_share_a_node(scenes, trained, tmp_path):
    folders = [tmp_path / "a", tmp_path / "b"]
    checkpoint = trained / "epoch_3.pth"
    jobs = [start(TEST, CONFIG, checkpoint, 2, "--show-dir", f, *flags(scenes, f)) for f in folders]
    for job, folder in zip(jobs, folders, strict=True):
        finish(job)
        assert metrics(folder) == pytest.approx(metrics(trained), abs=1e-9)
        assert len(list(folder.glob("*.png"))) == 5


@pytest.mark.slow
def test_two_nodes_without_a_shared_folder_train_resume_and_score(scenes, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        job = dict(NNODES="2", MASTER_ADDR="127.0.0.1", PORT=str(probe.getsockname()[1]))
    for more in (["--max-iters", 1], ["--resume"]):
        nodes = [
            start(TRAIN, CONFIG, 1, *flags(scenes, tmp_path / rank), *more, NODE_RANK=rank, **job)
            for rank in "01"
        ]
        for node in nodes:
            finish(node)
    assert "Continuing after step 1 of 4" in log_of(tmp_path / "0")
    assert "coco/segm_mAP" in metrics(tmp_path / "0")


@pytest.mark.slow
def test_eight_ranks_on_fewer_validation_images(scenes, tmp_path):
    finish(start(TRAIN, CONFIG, 8, *flags(scenes, tmp_path)))
    assert load(tmp_path / "epoch_2.pth")["meta"]["iter"] == 2
    assert "coco/bbox_mAP" in metrics(tmp_path)


@pytest.mark.slow
def test_a_signal_reaches_the_ranks(scenes, tmp_path):
    job = start(TRAIN, CONFIG, 2, *flags(scenes, tmp_path, "train_cfg.max_epochs=500"))
    next(line for line in job.stdout if "Saved" in line)
    ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    job.send_signal(signal.SIGTERM)
    finish(job, status=128 + signal.SIGTERM)
    assert len(ranks) >= 2
    assert not any(Path("/proc", rank).exists() for rank in ranks)
