"""Short runs of the demo's model, in this process or as users start them."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import torch

from mmvisreason import apis

ROOT = Path(__file__).parent.parent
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


def train(data, work_dir, options=None, config=CONFIG, **kwargs):
    options = SMALL | (options or {})
    return apis.train(config, data_root=data, work_dir=work_dir, cfg_options=options, **kwargs)


def score(data, checkpoint, work_dir, options=None, config=CONFIG, **kwargs):
    options = SMALL | (options or {})
    return apis.test(
        config, checkpoint, data_root=data, work_dir=work_dir, cfg_options=options, **kwargs
    )


def load(path):
    return torch.load(path, weights_only=True)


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


def finish(process, status=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, out + err
    return out + err


def python(code, **kwargs):
    return finish(start(sys.executable, "-c", code, **kwargs))
