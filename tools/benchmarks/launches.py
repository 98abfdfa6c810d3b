"""Count one step's launches, waits, FLOPs and bytes on the simulated GPU, and time its host.

    python -m tools.benchmarks.launches [--checkout OTHER]

Each program is the command that its users run, on one generated batch again and again. A step is
counted with values. Then the programs take turns at running it dry. docs/gpu.md has the method.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from mmengine.logging import MMLogger

from mmvisreason.files import write_json
from tools.benchmarks.coco_like import SIZES, write_split
from tools.benchmarks.detectors import Row, spread
from tools.benchmarks.programs import MODELS, Entry, Inputs, start
from tools.benchmarks.weights import write_resnet50
from tools.simulated_gpu.build import what_is_missing
from tools.simulated_gpu.settings import environment

_BACKBONES = {"faster_rcnn": "rla50", "mask_rcnn": "rla50", "faster_rcnn_ivr": "r50"}
_MAX_STEPS = 190  # Our loop reads its losses after 200, and no tape holds that.
_OPTIONS = {
    "default_hooks.logger": None,  # It reads the losses by the clock.
    "train_dataloader.num_workers": 1,
    "test_dataloader.num_workers": 1,
}
# From its usual start, fp16's scaler skips the first updates, and with them their launches.
_STOCK_AMP = ("optim_wrapper.loss_scale.init_scale=64", "--amp")
_COMPILED_WARM_UP = 4


def _entries(mode: str, model: str, args: argparse.Namespace, scratch: Path) -> list[Entry]:
    """Return stock if it has the model, the other checkout if there is one, and this one."""
    training, env, backbone = mode == "train", environment(), _BACKBONES[model]
    ours = Entry(f"ours {backbone.upper()}", "ours", backbone, env=env)
    entries = []
    if "ivr" not in model:
        label, flags = "mmdet R50" + ", --amp" * training, _STOCK_AMP * training
        entries.append(Entry(label, "mmdet", flags=flags, env=env))
    if args.checkout:  # Only its package: the benchmark's own code stays this one.
        folder = Path(tempfile.mkdtemp(dir=scratch))
        (folder / "mmvisreason").symlink_to(args.checkout.resolve() / "mmvisreason")
        path = dict(PYTHONPATH=f"{folder}{os.pathsep}{env['PYTHONPATH']}")
        entries.append(replace(ours, label=f"{ours.label}, {args.checkout.name}", env=env | path))
    entries.append(ours)
    if args.compile and training:
        label, env = f"{ours.label} --compile", environment(dry=args.compile == "dry")
        entries.append(replace(ours, label=label, flags=("--compile",), env=env))
    return [replace(entry, model=model, batch=args.batch_size) for entry in entries]


def measure(
    mode: str, entries: Sequence[Entry], inputs: Inputs, steps: int, rounds: int
) -> list[Row]:
    """Return each entry's costs: of a step in training, and of an image in testing."""
    with ExitStack() as stack:
        players, costs = [], []
        for entry in entries:  # One by one: a step with values takes gigabytes.
            players.append(player := stack.enter_context(start(entry, mode, inputs)))
            player.wait()
            player.play(_COMPILED_WARM_UP if "--compile" in entry.flags else 1)
            costs.append(player.play(1, counting=True))
            player.play(steps)
        played = [[player.play(steps)["seconds"] for player in players] for _ in range(rounds)]
    shares = [cost["images"] if mode == "test" else 1 for cost in costs]
    times = [[s / steps / n for s, n in zip(turns, shares, strict=True)] for turns in played]
    return [
        {key: value / share for key, value in cost.items() if key != "images"}
        | dict(model=entry.model, mode=mode, program=entry.label)
        | dict(host_ms=1000 * statistics.median(turns[at] for turns in times))
        | dict(ratios=[turns[0] / turns[at] for turns in times])
        for at, (entry, cost, share) in enumerate(zip(entries, costs, shares, strict=True))
    ]


def table(rows: list[Row]) -> str:
    """Format the rows for the docs."""
    lines = [
        "| Model | Of | Program | Launches | Graphs | Waits | Host ms | Ratio (range) "
        "| GFLOP | GB moved |",
        "|---|---|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        lines.append(
            f"| {MODELS[row['model']]} | {'a step' if row['mode'] == 'train' else 'an image'} "
            f"| {row['program']} | {row['launches']:,g} | {row['replays']:g} | {row['waits']:g} "
            f"| {row['host_ms']:.1f} | {spread(row['ratios'])} "
            f"| {row['flops'] / 1e9:,.0f} | {row['bytes'] / 1e9:.1f} |"
        )
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    add("--modes", nargs="+", choices=["train", "test"], default=["train", "test"])
    add("--batch-size", type=int, default=2, help="for training")
    add("--checkout", type=Path, help="add a row for another checkout of this project")
    add(
        "--compile",
        nargs="?",
        const="dry",
        choices=["dry", "values"],
        help="add a row for `train --compile`; with values, Triton's interpreter makes it slow",
    )
    add("--small", action="store_true", help="small images, and few proposals")
    add("--rounds", type=int, default=12)
    add("--steps", type=int, default=10, help="in each turn")
    add("--out", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    if missing := what_is_missing():
        parser.error(missing)
    if args.checkout and not (args.checkout / "mmvisreason/__init__.py").is_file():
        parser.error(f"--checkout {args.checkout} has no mmvisreason package.")
    if (args.rounds + 1) * args.steps > _MAX_STEPS:
        parser.error(f"(rounds + 1) × steps may be at most {_MAX_STEPS}.")

    MMLogger.get_instance("benchmark", log_level="ERROR")
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        scratch, data = Path(folder), Path(folder, "data")
        images = 2 * _MAX_STEPS * max(args.batch_size, 8)
        write_split(data, "train2017", images, args.batch_size, SIZES[:1])
        write_split(data, "val2017", images, 1, SIZES[:1])
        pretrained = write_resnet50(scratch / "resnet50.pth")
        hook = "tools.benchmarks.dry_turns.DryTurns"
        inputs = Inputs(data, scratch, pretrained, args.small, hook, _OPTIONS)
        for mode in args.modes:
            for model in args.models:
                print(f"{MODELS[model]}, {mode}", file=sys.stderr)
                entries = _entries(mode, model, args, scratch)
                rows += measure(mode, entries, inputs, args.steps, args.rounds)
                write_json(args.out / "launches.json", rows)
    (args.out / "launches.md").write_text(table(rows), encoding="utf-8")
    print(table(rows))


if __name__ == "__main__":
    main()
