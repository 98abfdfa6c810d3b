"""Describe a step of Slurm tasks in ``torchrun``'s variables, without ``scontrol``."""

import re
from collections.abc import Mapping

from mmvisreason.errors import InputError

_PORTS = range(20000, 30000)  # Below those that Linux hands to outgoing connections.
_STEPS_PER_JOB = 17  # So that a job's steps and the next job's take different ports.


def _first_host(hosts: str) -> str:
    """Return ``gpu03`` for ``gpu[03-05,09],cpu1``."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", hosts).partition(",")[0]


def _tasks_on(node: int, counts: str) -> int:
    """Read a list such as ``8(x2),4``."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
    return [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))][node]


def task_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return this task's place in the job. ``MASTER_ADDR`` and ``PORT`` hold if they are set."""
    if "SLURM_STEP_NODELIST" not in env:
        raise InputError("--launcher slurm needs srun. Use tools/slurm_train.sh or slurm_test.sh.")
    step = int(env["SLURM_JOB_ID"]) * _STEPS_PER_JOB + int(env["SLURM_STEP_ID"])
    here = _tasks_on(int(env["SLURM_NODEID"]), env["SLURM_STEP_TASKS_PER_NODE"])
    return dict(
        RANK=env["SLURM_PROCID"],
        WORLD_SIZE=env["SLURM_STEP_NUM_TASKS"],
        LOCAL_RANK=env["SLURM_LOCALID"],
        LOCAL_WORLD_SIZE=str(here),
        MASTER_ADDR=env.get("MASTER_ADDR") or _first_host(env["SLURM_STEP_NODELIST"]),
        MASTER_PORT=env.get("PORT") or env.get("MASTER_PORT") or str(_PORTS[step % len(_PORTS)]),
    )
