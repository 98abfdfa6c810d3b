import re

import pytest

from mmvisreason.errors import InputError
from mmvisreason.launch.slurm import task_variables
from tests.launch.slurm_cluster import slurm_cluster
from tests.runs import CONFIG, ROOT, SMALL_FLAGS, finish, load, log_of, metrics, start, wait_for

TASK = dict(
    SLURM_JOB_ID="812",
    SLURM_STEP_ID="0",
    SLURM_STEP_NODELIST="gpu[03-04,09]",
    SLURM_STEP_NUM_TASKS="20",
    SLURM_STEP_TASKS_PER_NODE="8(x2),4",
    SLURM_NODEID="2",
    SLURM_PROCID="17",
    SLURM_LOCALID="1",
)


def test_a_task_finds_its_place():
    place = task_variables(TASK)
    names = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR"]
    assert [place[name] for name in names] == ["17", "20", "1", "4", "gpu03"]
    assert task_variables(TASK | dict(SLURM_NODEID="1"))["LOCAL_WORLD_SIZE"] == "8"
    with pytest.raises(InputError, match="needs srun"):
        task_variables(dict(SLURM_JOB_ID="812"))


@pytest.mark.parametrize(
    ("hosts", "first"),
    [("a1", "a1"), ("a,b[1-2]", "a"), ("n[7,9],m1", "n7"), ("r[1-2]n[08-10]-ib", "r1n08-ib")],
)
def test_the_first_node_is_the_meeting_point(hosts, first):
    assert task_variables(TASK | dict(SLURM_STEP_NODELIST=hosts))["MASTER_ADDR"] == first


def test_neighbouring_jobs_and_steps_take_different_ports():
    steps = [dict(SLURM_JOB_ID=str(j), SLURM_STEP_ID=str(s)) for j in range(99) for s in range(9)]
    assert len({task_variables(TASK | step)["MASTER_PORT"] for step in steps}) == len(steps)
    assert task_variables(TASK | dict(PORT="1234"))["MASTER_PORT"] == "1234"


@pytest.mark.runs
def test_the_script_asks_for_gpus_and_keeps_its_arguments_whole(tmp_path, monkeypatch):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    command = [ROOT / "tools/slurm_train.sh", "main", "a job", "my config.py", "a folder"]
    words = finish(start(*command, GPUS="4", SRUN_ARGS="--qos=high -x n1")).splitlines()
    asked = {"--job-name=a job", "--ntasks=4", "--ntasks-per-node=4", "--gres=gpu:4", "--qos=high"}
    assert asked <= set(words)
    assert words[-6:] == ["train", "my config.py", "--work-dir", "a folder", "--launcher", "slurm"]
    assert "whole numbers" in finish(start(*command, GPUS="0,1"), status=2)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("slurm")) as run:
        yield run


@pytest.mark.slow
def test_both_scripts_run_two_tasks(slurm, scenes, tmp_path):
    two, work = dict(GPUS="2", CPUS_PER_TASK="1"), tmp_path / "a folder"
    flags = ["--data-root", scenes, *SMALL_FLAGS]
    finish(slurm(ROOT / "tools/slurm_train.sh", "main", "job", CONFIG, work, *flags, **two))
    assert "2 ranks × 2 images" in log_of(work)
    flags += ["--work-dir", tmp_path]
    last = work / "epoch_2.pth"
    finish(slurm(ROOT / "tools/slurm_test.sh", "main", "job", CONFIG, last, *flags, **two))
    assert metrics(tmp_path) == metrics(work)


@pytest.mark.slow
def test_the_template_saves_and_requeues_and_saves_when_cancelled(slurm, scenes, tmp_path):
    def ask(*command):
        return finish(slurm(*command, cwd=tmp_path))

    def output():
        return "".join(path.read_text() for path in tmp_path.glob("slurm-*.out"))

    options = ["--parsable", "--gres=none", "--ntasks-per-node=2", "--cpus-per-task=1"]
    flags = ["--data-root", scenes, "--work-dir", "run", "--no-validate", *SMALL_FLAGS]
    flags += ["train_cfg.max_epochs=9999", "default_hooks.checkpoint.interval=9999"]
    job = ask("sbatch", *options, ROOT / "tools/slurm_train.sbatch", CONFIG, *flags).strip()
    wait_for(lambda: "Epoch(train)" in output())
    ask("scontrol", "update", f"job={job}", "TimeLimit=5")  # The warning is now due.
    wait_for(lambda: "PENDING" in ask("squeue", "--format=%T"))
    step = re.search(r"Stopped by SIGUSR1 after step (\d+)", output())[1]

    ask("scontrol", "update", f"job={job}", "TimeLimit=60", "StartTime=now+3")
    wait_for(lambda: "Epoch(train)" in output().partition(f"Continuing after step {step} ")[2])
    ask("scancel", job)
    wait_for(lambda: not ask("squeue", "--noheader"))
    step = re.search(r"Stopped by SIGTERM after step (\d+)", output())[1]
    assert load(tmp_path / (tmp_path / "run/last_checkpoint").read_text())["meta"]["iter"] == int(
        step
    )
