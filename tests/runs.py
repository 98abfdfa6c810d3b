"""Short runs of the demo's model, in this process or as users start them."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmvisreason import apis
from mmvisreason.plan import TrainFlags, make_plan

ROOT = Path(__file__).parent.parent
TRAIN, TEST = ROOT / "tools/dist_train.sh", ROOT / "tools/dist_test.sh"
CONFIG = "mask_rcnn_rla14_scenes"
SMALL = {
    "train_dataloader.batch_size": 2,
    "auto_scale_lr.base_batch_size": 2,
    "train_cfg.max_epochs": 2,
    "default_hooks.checkpoint.max_keep_ckpts": -1,
    "model.test_cfg.rcnn.max_per_img": 20,
    "model.test_cfg.rcnn.score_thr": 0.001,
    "randomness.seed": 0,
}
SMALL_FLAGS = ["--cfg-options", *(f"{key}={value}" for key, value in SMALL.items())]


@HOOKS.register_module(force=True)
class Recorder(Hook):
    """Calls a function of the runner before each step, and keeps what it returns in `seen`."""

    @classmethod
    def config(cls, function):
        cls.function, cls.seen = staticmethod(function), []
        return dict(type="Recorder")

    def before_train_iter(self, runner, **_):
        self.seen.append(self.function(runner))


def flags(data, work_dir, *options):
    return ["--data-root", data, "--work-dir", work_dir, *SMALL_FLAGS, *options]


def train(data, work_dir, options=None, config=CONFIG, **kwargs):
    options = SMALL | (options or {})
    return apis.train(config, data_root=data, work_dir=work_dir, cfg_options=options, **kwargs)


def score(data, checkpoint, work_dir, options=None, config=CONFIG, **kwargs):
    options = SMALL | (options or {})
    kwargs.setdefault("plots", False)
    return apis.test(
        config, checkpoint, data_root=data, work_dir=work_dir, cfg_options=options, **kwargs
    )


def load(path):
    return torch.load(path, weights_only=True)


def weights(path):
    return load(path)["state_dict"]


def assert_same_weights(path, expected):
    torch.testing.assert_close(weights(path), weights(expected), rtol=0, atol=0)


def metrics(work_dir):
    return json.loads((work_dir / "metrics.json").read_text())


def log_of(work_dir):
    return "".join(path.read_text() for path in sorted(Path(work_dir).glob("*/*.log")))


def write_config(folder, text, base=f"mmvisreason::rla/{CONFIG}.py"):
    path = Path(folder, "child.py")
    path.write_text(f"_base_ = {base!r}\n{text}\n")
    return path


@contextmanager
def editing(root, split):
    path = root / "annotations" / f"instances_{split}.json"
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


def start(*command, cwd=None, **env):
    return subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, "PYTHON": sys.executable, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def two_nodes(folder, *command):
    """Start a command as two nodes of one job, in the folders `0` and `1`."""
    job = dict(NNODES="2", MASTER_ADDR="127.0.0.1", PORT=free_port())
    for rank in "01":
        (folder / rank).mkdir(exist_ok=True)
    return [start(*command, cwd=folder / rank, NODE_RANK=rank, **job) for rank in "01"]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def finish(process, status=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, out + err
    return out + err


def python(code, **kwargs):
    return finish(start(sys.executable, "-c", code, **kwargs))


def planned(data, options=None, config=CONFIG, splits=None, **flags):
    """Return the plan of a training run, and its config. Nothing is downloaded or started."""
    flags = TrainFlags(data_root=data, cfg_options=options, work_dir="/absent", **flags)
    with mock.patch("mmvisreason.plan.start.fetch", str):
        plan = make_plan(config, flags, torch.device("cpu"), splits)
    return plan, plan.config()
