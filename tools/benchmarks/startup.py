"""Time and memory up to Mask R-CNN's first step, on generated data of COCO's size or a multiple.

Each side is its usual command, with two loader workers and no pretrained weights. Memory is the
proportional set size of the process and its workers, so shared pages count once.
"""

import argparse
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch.utils.data import DataLoader

from mmvisreason.text import format_table

_WORKERS = 2
_STOCK = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"


def _gigabytes() -> float:
    own = os.getpid()
    workers = Path(f"/proc/{own}/task/{own}/children").read_text().split()
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in [own, *workers])
    return sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE))) * 1024 / 1e9


class _CountInstances:
    """Stands for a pipeline that loads masks, without the cost of the pixels."""

    with_mask = True

    def __call__(self, record: dict) -> int:
        return len(record["instances"])


@HOOKS.register_module(force=True)
class FirstStep(Hook):
    """Report as the first batch arrives, read the records for ``epochs``, and end the process."""

    def __init__(self, out: str, started: float, epochs: int) -> None:
        self.out, self.started, self.epochs = Path(out), started, epochs

    def before_train_iter(self, runner: Any, **_: Any) -> None:
        report = {
            "CPU s": time.process_time(),
            "wall s": time.time() - self.started,
            "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
            "GB with workers": _gigabytes(),
        }
        dataset = runner.train_dataloader.dataset
        dataset = getattr(dataset, "wrapped", dataset)
        dataset.pipeline.transforms = [_CountInstances()]
        loader = DataLoader(dataset, 256, True, num_workers=_WORKERS, persistent_workers=True)
        for epoch in range(1, self.epochs + 1):
            sum(map(len, loader))
            report[f"epoch {epoch}"] = _gigabytes()
        self.out.write_text(json.dumps(report))
        os.killpg(0, signal.SIGKILL)  # `_run` gave it a group of its own.


def _run(side: str, root: Path, epochs: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        config, out = Path(folder, "config.py"), Path(folder, "report.json")
        base = _STOCK if side == "stock" else "mmvisreason::resnet/mask_rcnn_r50_coco.py"
        hook = dict(type="FirstStep", out=str(out), started=time.time(), epochs=epochs)
        config.write_text(
            f"_base_ = {base!r}\nwork_dir = {folder!r}\ncustom_hooks = [{hook}]\n"
            "custom_imports = dict(imports=['tools.benchmarks.startup'])\n"
            f"train_dataloader = dict(num_workers={_WORKERS})\n"
        )
        if side == "stock":
            command = ["tools.benchmarks.stock", "train", config, "model.backbone.init_cfg=None"]
            command += [f"{s}_dataloader.dataset.data_root={root}" for s in ("train", "val")]
            command += [f"val_evaluator.ann_file={root}/annotations/instances_val2017.json"]
        else:
            command = ["mmvisreason", "train", config, "--data-root", root, "--pretrained", "none"]
        words = [sys.executable, "-m", *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, start_new_session=True)
        if not out.exists():
            raise RuntimeError(f"{side} ended before its first step:\n{done.stderr[-3000:]}")
        return json.loads(out.read_text())


def main() -> None:
    from tools.benchmarks.generated_coco import write_coco

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the generated data is kept")
    parser.add_argument("--scale", type=int, default=1, help="times COCO's size")
    parser.add_argument("--simple", action="store_true", help="polygons of four points")
    parser.add_argument("--sides", nargs="+", choices=["stock", "ours"], default=["stock", "ours"])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=0, help="of reading every record")
    args = parser.parse_args()
    root = args.folder.resolve() / f"coco_x{args.scale}{'_simple' * args.simple}"
    if not root.exists():
        write_coco(root, args.scale, args.simple)
    reports = [(side, _run(side, root, args.epochs)) for side in args.sides * args.rounds]
    rows = [[side, *(f"{value:.2f}" for value in report.values())] for side, report in reports]
    print(format_table(["side", *reports[0][1]], rows))


if __name__ == "__main__":
    main()
