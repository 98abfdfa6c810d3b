"""Time training and inference against stock mmdet and torchvision, on a GPU if there is one.

    python -m tools.benchmarks.detectors --data-root data/coco

Every program is the command that its users run, with data loading and logging, on the same
batches of real images. The programs of one contest run by turns.
"""

import argparse
import platform
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.logging import MMLogger

from mmvisreason.catalog import find_config
from mmvisreason.files import write_json
from mmvisreason.launch.device import cores_per_rank, resolve_precision, select_device
from tools.benchmarks.turns import Player
from tools.benchmarks.weights import RESNET50, write_detector

MODELS = {"faster_rcnn": "Faster R-CNN", "mask_rcnn": "Mask R-CNN"}
# What our commands ask of glibc on a CPU.
_KEEP_MEMORY = dict(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**62))


@dataclass(frozen=True)
class Entry:
    """One program. ``backbone`` is part of a config's name; ``flags`` go to the command."""

    label: str
    program: str
    backbone: str = "r50"
    flags: tuple[str, ...] = ()
    keeps_memory: bool = False


def contests(device: torch.device, compiled: bool) -> dict[str, tuple[str, list[Entry]]]:
    """Map each contest to its mode and entries. The first entry is the one to beat."""
    stock, peer = Entry("mmdet R50", "mmdet"), Entry("torchvision R50", "torchvision")
    on_cpu, reduced = device.type == "cpu", resolve_precision("auto", device)
    allocator = ", our allocator" * on_cpu

    def ours(backbone: str, precision: str, *flags: str) -> Entry:
        label = " ".join([f"ours {backbone.upper()}, {precision}", *flags])
        return Entry(label, "ours", backbone, ("--precision", precision, *flags))

    defaults = [
        stock,
        peer,
        ours("rla50", reduced),
        *[ours("rla50", reduced, "--compile")] * compiled,
    ]
    exact = Entry(f"mmdet R50, fp32{allocator}", "mmdet", keeps_memory=on_cpu)
    amp = Entry(f"mmdet R50, --amp{allocator}", "mmdet", flags=("--amp",), keeps_memory=on_cpu)
    precisions = dict.fromkeys(["fp32", reduced])
    table = {
        "defaults": ("train", defaults),
        "fp32": ("train", [exact, ours("r50", "fp32")]),
        "amp": ("train", [amp, ours("r50", reduced)]),
        "inference": (
            "test",
            [stock, peer, *(ours(b, p) for b in ("r50", "rla50") for p in precisions)],
        ),
    }
    return {name: contest for name, contest in table.items() if (name, reduced) != ("amp", "fp32")}


def _config(entry: Entry, model: str, batch: int, data: Path, folder: Path) -> str:
    """Write the entry's own config, with a fixed order of batches and no pause to save or score."""
    settings: dict[str, Any] = dict(
        custom_hooks=[dict(type="tools.benchmarks.turns.Turns")],
        work_dir=str(folder),
        randomness=dict(seed=0),
        train_dataloader=dict(batch_size=batch, sampler=dict(shuffle=False)),
        train_cfg=dict(max_epochs=1000, val_interval=1000),
        default_hooks=dict(checkpoint=dict(interval=1000)),
    )
    base = str(find_config(f"{model}_{entry.backbone}_coco"))
    if entry.program == "mmdet":
        base = f"mmdet::{model}/{model.replace('_', '-')}_r50_fpn_1x_coco.py"
        located, truth = dict(data_root=str(data)), str(data / "annotations/instances_val2017.json")
        settings["train_dataloader"]["dataset"] = located
        settings["model"] = dict(backbone=dict(init_cfg=dict(checkpoint=RESNET50)))
        settings["auto_scale_lr"] = dict(enable=True)
        for split in ("val", "test"):
            settings[f"{split}_dataloader"] = dict(dataset=located)
            settings[f"{split}_evaluator"] = dict(ann_file=truth)
    path = folder / "config.py"
    path.write_text("".join(f"{key} = {v!r}\n" for key, v in dict(_base_=base, **settings).items()))
    return str(path)


def _command(
    entry: Entry, mode: str, model: str, batch: int, data: Path, folder: Path
) -> list[str]:
    if entry.program == "torchvision":
        return ["tools.benchmarks.torchvision_peer", mode, model, str(data), str(batch)]
    config, weights = _config(entry, model, batch, data, folder), []
    if mode == "test":
        path = folder.parent / f"{model}_{entry.backbone}_coco.pth"
        if not path.is_file():
            write_detector(path.stem, min((data / "val2017").iterdir()), path)
        weights = [f"load_from={path}" if entry.program == "mmdet" else str(path)]
    if entry.program == "mmdet":
        return ["tools.benchmarks.stock", mode, config, *weights, *entry.flags]
    return ["mmvisreason", mode, config, *weights, "--data-root", str(data), *entry.flags]


def run_contest(
    mode: str, entries: list[Entry], model: str, batch: int, args: argparse.Namespace, scratch: Path
) -> Iterator[dict[str, Any]]:
    """Yield each entry's row."""
    steps = args.steps or (20 if torch.cuda.is_available() else 1 if mode == "train" else 2)
    with ExitStack() as stack:
        players = []
        for entry in entries:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            command = _command(entry, mode, model, batch, args.data_root.resolve(), folder)
            env = _KEEP_MEMORY if entry.keeps_memory else {}
            player = Player([sys.executable, "-m", *command], env, folder / "log")
            players.append(stack.enter_context(closing(player)))
        for player in players:
            player.wait()
        for player in players:
            player.play(args.warm_up if args.warm_up and mode == "train" else steps)
        rounds = [[player.play(steps) for player in players] for _ in range(args.rounds)]
        counts = [player.play(1, counting=True) for player in players]
    for at, entry in enumerate(entries):
        turns = [played[at] for played in rounds]
        ratios = [played[0]["seconds"] / played[at]["seconds"] for played in rounds]
        yield dict(
            program=entry.label,
            images_per_second=sum(t["images"] for t in turns) / sum(t["seconds"] for t in turns),
            ratio=statistics.median(ratios),
            ratios=ratios,
            peak_gib=turns[-1]["peak"] / 2**30,
            **counts[at],
        )


def table(rows: list[dict[str, Any]]) -> str:
    """Format the rows for the docs."""
    lines = [
        "| Model | Contest | Batch | Program | Images/s | Ratio (range) | Peak GiB "
        "| Waits | Operators |",
        "|---|---|--:|---|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        spread = f" ({min(row['ratios']):.2f}–{max(row['ratios']):.2f})" * (row["ratio"] != 1)
        lines.append(
            f"| {MODELS[row['model']]} | {row['contest']} | {row['batch']} | {row['program']} "
            f"| {row['images_per_second']:.3g} | {row['ratio']:.2f}{spread} "
            f"| {row['peak_gib']:.2f} | {row['waits']} | {row['operators']} |"
        )
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data-root", type=Path, required=True, help="COCO, or a part of it with 130 val images")
    add("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    add("--contests", nargs="+", choices=["defaults", "fp32", "amp", "inference"])
    add("--batch-sizes", nargs="+", type=int, default=[2], help="for training")
    add("--rounds", type=int, default=5)
    add("--steps", type=int, help="in each turn (default: 20 on a GPU; 1, or 2 images, on a CPU)")
    add("--warm-up", type=int, help="training steps before timing (default: one turn)")
    add("--compile", action="store_true", help="add an entry; give it an epoch of --warm-up")
    add("--out", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()

    MMLogger.get_instance("benchmark", log_level="ERROR")
    device = select_device()
    processor = torch.cuda.get_device_name() if device.type == "cuda" else platform.machine()
    machine = dict(device=processor, cores=cores_per_rank(), torch=torch.__version__)
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (mode, entries) in contests(device, args.compile).items():
            for model in args.models if name in (args.contests or [name]) else []:
                for batch in args.batch_sizes if mode == "train" else [1]:
                    print(f"{MODELS[model]}, {name}, batch {batch}", file=sys.stderr)
                    found = run_contest(mode, entries, model, batch, args, Path(scratch))
                    rows += [dict(model=model, contest=name, batch=batch, **row) for row in found]
                    write_json(args.out / "detectors.json", dict(machine=machine, rows=rows))
    (args.out / "detectors.md").write_text(table(rows), encoding="utf-8")
    print(table(rows))


if __name__ == "__main__":
    main()
