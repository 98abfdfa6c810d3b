"""The launch scripts, with real processes."""

import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from tests.runs import (
    CONFIG,
    ROOT,
    TRAIN,
    finish,
    flags,
    free_port,
    load,
    metrics,
    start,
    two_nodes,
    wait_for,
    write_config,
)
from tools.benchmarks.kills import experiment, family

pytestmark = pytest.mark.runs


def test_a_fault_in_the_input_is_one_message_and_status_2(tmp_path):
    output = finish(start(TRAIN, CONFIG, 2, *flags(tmp_path / "absent", tmp_path)), status=2)
    # PyTorch 2.10's Gloo announces each connection, and the ranks' lines may interleave.
    assert [line for line in output.splitlines() if line and "peer ranks" not in line] == [
        f"error: The data folder {tmp_path / 'absent'} does not exist. Put the data there, or "
        "name its folder with `--data-root DIR`."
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
def test_eight_ranks_on_fewer_validation_images(scenes, tmp_path):
    finish(start(TRAIN, CONFIG, 8, *flags(scenes, tmp_path)))
    assert load(tmp_path / "epoch_2.pth")["meta"]["iter"] == 2
    assert "coco/bbox_mAP" in metrics(tmp_path)


def endless(scenes, work_dir):
    options = ["train_cfg.max_epochs=9999", "train_dataloader.num_workers=1"]
    return [*flags(scenes, work_dir, *options), "--no-validate"]


def training(job):
    """Wait for a checkpoint, and return the job's launcher, ranks and workers."""
    next(line for line in job.stdout if "Saved" in line)
    return family(job.pid)


def running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # A zombie's is empty.


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGKILL])
def test_no_process_outlives_a_signal_to_the_launcher(scenes, tmp_path, number):
    job = start(TRAIN, CONFIG, 2, *endless(scenes, tmp_path))
    processes = training(job)
    assert len(processes) >= 5
    job.send_signal(number)
    output = finish(job, status=128 + number if number == signal.SIGUSR1 else -number)
    assert output.count("Stopped by SIGUSR1") == (number == signal.SIGUSR1)
    wait_for(lambda: not any(map(running, processes)))


@pytest.mark.slow
def test_a_signal_to_one_node_saves_and_stops_both(scenes, tmp_path):
    nodes = two_nodes(tmp_path, TRAIN, CONFIG, 1, *endless(scenes, "work"))
    training(nodes[0])
    nodes[1].terminate()
    (step,) = {re.search(r"SIGTERM after step (\d+)", finish(node, 143))[1] for node in nodes}
    last = tmp_path / "0" / (tmp_path / "0/work/last_checkpoint").read_text()
    assert load(last)["meta"]["iter"] == int(step)


@pytest.mark.slow
def test_a_dead_rank_ends_the_other_node(scenes, tmp_path):
    nodes = two_nodes(tmp_path, TRAIN, CONFIG, 1, *endless(scenes, "work"))
    training(nodes[0])
    os.kill(family(nodes[1].pid)[1], signal.SIGKILL)
    assert "rank 1 ended with status 137" in finish(nodes[1], status=137)
    output = finish(nodes[0], status=1)
    assert "error: Rank 1 has ended early" in output
    assert "Traceback" not in output


@pytest.mark.slow
def test_a_rank_that_is_blocked_as_in_nccl_ends_when_another_dies():
    code = """
import os, time
from mmvisreason.launch.group import from_all, joined
with joined():
    from_all(0)
    os._exit(9) if os.environ["RANK"] == "1" else time.sleep(9999)
"""
    job = dict(WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    ranks = [start(sys.executable, "-c", code, RANK=rank, **job) for rank in "01"]
    finish(ranks[1], status=9)
    assert "Rank 1 has ended early" in finish(ranks[0], status=1)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_that_is_stopped_and_killed_equals_an_unbroken_one(tmp_path, ranks):
    outcome = experiment(tmp_path, ranks, kills=4 - ranks, seed=0)
    assert [outcome[f"same_{what}"] for what in ("weights", "best", "scores")] == [True] * 3


@HOOKS.register_module(force=True)
class StallRankOne(Hook):
    def before_train_iter(self, runner, **_):
        time.sleep(9999 * runner.rank * runner.iter)


@pytest.mark.slow
def test_the_configs_timeout_ends_a_job_with_a_stalled_rank(scenes, tmp_path):
    config = write_config(
        tmp_path,
        "custom_imports = dict(imports=['tests.launch.test_ranks'])\n"
        "custom_hooks = [dict(type='StallRankOne')]\nenv_cfg = dict(dist_cfg=dict(timeout=8))",
    )
    job = start(TRAIN, config, 2, *flags(scenes, tmp_path / "work"), cwd=ROOT)
    assert "Timed out waiting 8000ms" in finish(job, status=1)
