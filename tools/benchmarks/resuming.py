"""CPU seconds from the call of ``train`` to Faster R-CNN's first batch, new or resumed.

The data is generated, at COCO's size. The checkpoint is that of one real step, renumbered.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmvisreason import apis
from tools.benchmarks.generated_coco import write_coco


class _ArrivedError(Exception):
    pass


@HOOKS.register_module()
class _FirstBatch(Hook):
    def before_train_iter(self, runner: Any, **_: Any) -> None:
        raise _ArrivedError


def _train(root: Path, folder: Path, **options: Any) -> float:
    began = time.process_time()
    with suppress(_ArrivedError):
        hooks = [] if options else [dict(type="_FirstBatch")]
        apis.train(
            "faster_rcnn_r50_coco",
            data_root=root,
            work_dir=folder,
            pretrained="none",
            resume="auto",
            validate=False,
            cfg_options=dict(log_level="ERROR", custom_hooks=hooks),
            **options,
        )
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the generated data is kept")
    parser.add_argument("--steps", type=int, nargs="+", default=[30_000, 700_000])
    args = parser.parse_args()
    root = args.folder.resolve() / "coco_x1"
    if not root.exists():
        write_coco(root, 1, simple=False)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _train(root, folder / "run", max_iters=1)  # Later calls find the annotations in memory.
        print(f"new: {_train(root, folder / 'new'):.1f} s")
        content = torch.load(path := folder / "run/iter_1.pth", weights_only=True)
        for step in args.steps:
            content["meta"]["iter"] = step
            torch.save(content, path)
            print(f"after step {step}: {_train(root, folder / 'run'):.1f} s")


if __name__ == "__main__":
    main()
