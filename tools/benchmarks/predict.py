"""Time ``mmvisreason predict`` against mmdet's or mmpretrain's inferencer, as whole programs.

    python -m tools.benchmarks.predict data/coco/val2017 faster_rcnn_r50_coco --count 100

Both start up, read the same weights and images, and write JSON and pictures. They run by turns.
mmdet gets its own model for a ResNet-50 R-CNN. Otherwise both run the network of our config.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mmvisreason  # noqa: F401

_TURN = 2  # Seconds.
_MIN_SCORE = 0.3  # mmdet's, for both.


def run_stock(config: str, weights: str, images: str, out_dir: str) -> None:
    """Be the stock side."""
    from mmengine import Config

    cfg: Any = Config.fromfile(config)
    if cfg.default_scope == "mmdet":
        from mmdet.apis import DetInferencer

        DetInferencer(cfg, weights, palette="random")(images, out_dir=out_dir, no_save_pred=False)
        return
    from mmpretrain import ImageClassificationInferencer

    files = sorted(map(str, Path(images).iterdir()))
    results = ImageClassificationInferencer(cfg, weights)(files, show_dir=out_dir)
    Path(out_dir, "predictions.json").write_text(json.dumps([r["pred_label"] for r in results]))


def by_turns(commands: Mapping[str, list[Any]], logs: Path) -> dict[str, tuple[float, ...]]:
    """Return each command's CPU seconds, the seconds of its turns, and its peak GiB."""
    started: dict[str, subprocess.Popen] = {}
    seconds, done = dict.fromkeys(commands, 0.0), dict[str, tuple[float, ...]]()
    try:
        while waiting := [name for name in commands if name not in done]:
            for name in waiting:
                start, log = time.perf_counter(), logs / f"{name}.log"
                if name not in started:
                    with log.open("w") as file:
                        words = [sys.executable, *map(str, commands[name])]
                        started[name] = subprocess.Popen(words, stdout=file, stderr=file)
                pid, ended = started[name].pid, 0
                os.kill(pid, signal.SIGCONT)
                while not ended and time.perf_counter() - start < _TURN:
                    time.sleep(0.01)
                    ended, status, usage = os.wait4(pid, os.WNOHANG)
                seconds[name] += time.perf_counter() - start
                if not ended:
                    os.kill(pid, signal.SIGSTOP)
                elif status:
                    raise RuntimeError(f"{name} failed:\n{log.read_text()[-3000:]}")
                else:
                    cpu = usage.ru_utime + usage.ru_stime
                    done[name] = cpu, seconds[name], usage.ru_maxrss / 2**20
    finally:
        for process in started.values():
            process.kill()
    return {name: done[name] for name in commands}


def _prepare(config: str, checkpoint: str | None, image: Path, folder: Path) -> None:
    """Write ``weights.pth`` and ``stock.py`` for the stock side, and ``ours.safetensors``."""
    import torch
    from mmengine import Config

    from mmvisreason.apis import export, init_model
    from tools.benchmarks.weights import write_detector

    weights, baseline = folder / "weights.pth", re.fullmatch(r"(\w+)_rcnn_r50_coco", config)
    if baseline and not checkpoint:
        write_detector(config, image, weights)
    model: Any = init_model(config, checkpoint or (weights if baseline else None), "cpu")
    count = max(getattr(module, "num_classes", 0) or 0 for module in model.modules())
    classes = model.dataset_meta["classes"] or [f"class {label}" for label in range(count)]
    state = {key: value.contiguous() for key, value in model.state_dict().items()}
    torch.save(dict(state_dict=state, meta=dict(dataset_meta=dict(classes=classes))), weights)
    export(weights, folder / "ours.safetensors", config=config)
    if baseline:
        base = f"mmdet::{baseline[1]}_rcnn/{baseline[1]}-rcnn_r50_fpn_1x_coco.py"
        (folder / "stock.py").write_text(f"_base_ = {base!r}\n")
    else:
        kind = "DetLocalVisualizer" if model.cfg.default_scope == "mmdet" else "UniversalVisualizer"
        Config(model.cfg.to_dict() | dict(visualizer=dict(type=kind))).dump(folder / "stock.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder")
    parser.add_argument("config")
    parser.add_argument("--checkpoint", help="default: untrained heads")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--also", nargs=argparse.REMAINDER, help="flags for one more run of ours")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), sorted(p for p in args.images.rglob("*") if p.is_file())
        (images := folder / "images").mkdir()
        for index in range(args.count):
            file = files[index % len(files)]
            shutil.copy(file, images / f"{index:06}{file.suffix}")
        _prepare(args.config, args.checkpoint, files[0], folder)
        call = "import sys, tools.benchmarks.predict as p; p.run_stock(*sys.argv[1:])"
        stock = ["-c", call, folder / "stock.py", folder / "weights.pth", images, folder / "stock"]
        ours = ["-m", "mmvisreason", "predict", folder / "ours.safetensors", images]
        ours += ["--out-dir", folder / "ours", "--min-score", _MIN_SCORE]
        more = {f"ours {' '.join(args.also)}": [*ours, *args.also]} if args.also else {}
        more = {name: [*words, "--out-dir", folder / "more"] for name, words in more.items()}
        figures = by_turns(dict(stock=stock, ours=ours) | more, folder)
    print(f"| {args.config}, {args.count} images | CPU s | Ratio | Wall s | Ratio | Peak GiB |")
    for name, (cpu, wall, peak) in figures.items():
        ratios = [theirs / own for theirs, own in zip(figures["stock"], (cpu, wall), strict=False)]
        print(
            f"| {name} | {cpu:.1f} | {ratios[0]:.2f} | {wall:.1f} | {ratios[1]:.2f} | {peak:.2f} |"
        )


if __name__ == "__main__":
    main()
