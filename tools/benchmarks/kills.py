"""Kill a training job at random moments, resume it each time, and compare it with an unbroken one.

    python -m tools.benchmarks.kills --ranks 2 --kills 20

The job accumulates gradients, loads in a worker, validates, and saves as often as it can. A tenth
of the kills fall in the start-up, four tenths in a save, and the rest soon after a random step.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch

from mmvisreason.datasets.scenes import write_scenes

_EPOCH_STEPS = 7
_OPTIONS = {
    "train_dataloader.batch_size": 2,
    "train_dataloader.num_workers": 1,
    "optim_wrapper.accumulative_counts": 3,
    "train_cfg.val_interval": 2,
    "default_hooks.logger.interval": 1,
    "model.test_cfg.rcnn.max_per_img": 10,
    "randomness.seed": 0,
}


def family(pid: int) -> list[int]:
    """Return a process and all that descend from it, parents first."""
    found = [pid]
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            found += family(int(child))
    return found


def signal_all(pid: int, number: int) -> None:
    """Signal every process of a job, as Slurm does."""
    for member in family(pid):
        with suppress(ProcessLookupError):
            os.kill(member, number)


def _start(folder: Path, name: str, ranks: int, epochs: int, *more: str) -> subprocess.Popen:
    launcher = ["mmvisreason.launch", str(ranks)] if ranks > 1 else ["mmvisreason"]
    command = [sys.executable, "-um", *launcher, "train", "mask_rcnn_rla14_scenes", "--resume"]
    command += ["--data-root", str(folder / "data"), "--work-dir", str(folder / name)]
    options = _OPTIONS | {"train_cfg.max_epochs": epochs}
    command += ["--cfg-options", *(f"{key}={value}" for key, value in options.items()), *more]
    env = os.environ | dict(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)


def _finish(job: subprocess.Popen) -> None:
    output = job.communicate()[0]
    if job.returncode:
        raise SystemExit(f"The job ended with status {job.returncode}:\n{output}")


def _await_step(job: subprocess.Popen, step: int) -> None:
    for line in job.stdout or ():
        if "Epoch(train)" in line:
            epoch, batch = (part.split("]")[0].split("/")[0] for part in line.split("[")[1:3])
            if (int(epoch) - 1) * _EPOCH_STEPS + int(batch) >= step:
                return
    raise SystemExit(f"The job ended before step {step}.")


def _same(first: Path, second: Path) -> bool:
    ours, theirs = (torch.load(path, weights_only=True)["state_dict"] for path in (first, second))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def experiment(folder: Path, ranks: int, kills: int, seed: int) -> dict[str, int | bool]:
    """Stop a run once by SIGTERM and ``kills`` times by SIGKILL. Say what equals the unbroken."""
    rng, epochs, broken = random.Random(seed), 3 + kills // 2, folder / "broken"
    write_scenes(folder / "data", "train", 2 * ranks * _EPOCH_STEPS, 0)
    write_scenes(folder / "data", "val", 3, 1)
    _finish(_start(folder, "whole", ranks, epochs))

    often = "default_hooks.checkpoint.minutes=1e-6"
    steps = sorted(rng.sample(range(1, (epochs - 1) * _EPOCH_STEPS), kills + 1))
    ways = ["term", *(("save", "step", "step", "save", "start")[n % 5] for n in range(kills))]
    ways = ["step" if way == "start" and n % 10 else way for n, way in enumerate(ways)]
    rng.shuffle(ways)
    in_saves = 0
    for step, way in zip(steps, ways, strict=True):
        job = _start(folder, "broken", ranks, epochs, *[often] * (way != "term"))
        if way == "start":
            time.sleep(rng.uniform(0, 3))  # Much later, a quick machine has finished the run.
        else:
            _await_step(job, step)
            while way == "save" and job.poll() is None and not any(broken.glob(".*.pth.tmp")):
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.005 if way == "save" else 0.2))
        number = signal.SIGTERM if way == "term" else signal.SIGKILL
        signal_all(job.pid, number)
        job.communicate()
        if job.returncode != (128 + number if way == "term" else -number):
            raise SystemExit(f"After {number.name}, the job ended with status {job.returncode}.")
        in_saves += way != "start" and any(broken.glob(".*.pth.tmp"))
    _finish(_start(folder, "broken", ranks, epochs))

    whole, last = folder / "whole", f"epoch_{epochs}.pth"
    histories = [json.loads((run / "history.json").read_text()) for run in (whole, broken)]
    return dict(
        steps=epochs * _EPOCH_STEPS,
        kills=kills,
        kills_in_saves=in_saves,
        same_weights=_same(whole / last, broken / last),
        same_best=_same(whole / "best.pth", broken / "best.pth"),
        same_scores=histories[0] == histories[1],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(experiment(Path(folder), args.ranks, args.kills, args.seed))


if __name__ == "__main__":
    main()
