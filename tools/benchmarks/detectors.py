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
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.logging import MMLogger

from mmvisreason.files import write_json
from mmvisreason.launch.device import cores_per_rank, resolve_precision, select_device
from tools.benchmarks.programs import MODELS, Entry, Inputs, start

Row = dict[str, Any]
_WITH_PEERS = ["faster_rcnn", "mask_rcnn"]
# What our commands ask of glibc on a CPU.
_KEEP_MEMORY = dict(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**62))


def ours(backbone: str, precision: str, *flags: str) -> Entry:
    """Return the entry of one of our configs."""
    label = " ".join([f"ours {backbone.upper()}, {precision}", *flags])
    return Entry(label, "ours", backbone, ("--precision", precision, *flags))


def contests(device: torch.device, compiled: bool) -> dict[str, tuple[str, list[Entry]]]:
    """Map each contest to its mode and entries. The first entry is the one to beat."""
    stock, peer = Entry("mmdet R50", "mmdet"), Entry("torchvision R50", "torchvision")
    on_cpu, reduced = device.type == "cpu", resolve_precision("auto", device)
    allocator, env = (", our allocator", _KEEP_MEMORY) if on_cpu else ("", {})

    defaults = [
        stock,
        peer,
        ours("rla50", reduced),
        *[ours("rla50", reduced, "--compile")] * compiled,
    ]
    exact = Entry(f"mmdet R50, fp32{allocator}", "mmdet", env=env)
    amp = Entry(f"mmdet R50, --amp{allocator}", "mmdet", flags=("--amp",), env=env)
    full = "fp32" if on_cpu else "tf32"  # Stock leaves cuDNN's TF32 on.
    precisions = dict.fromkeys([full, reduced])
    table = {
        "defaults": ("train", defaults),
        "fp32": ("train", [exact, ours("r50", full)]),
        "amp": ("train", [amp, ours("r50", reduced)]),
        "inference": (
            "test",
            [stock, peer, *(ours(b, p) for b in ("r50", "rla50") for p in precisions)],
        ),
    }
    return {name: contest for name, contest in table.items() if (name, reduced) != ("amp", "fp32")}


def _row(at: int, entries: Sequence[Entry], rounds: list[list[dict[str, float]]]) -> Row:
    """Sum up an entry's turns. Its ratio is to the first entry with the same batch size."""
    entry, turns = entries[at], [played[at] for played in rounds]
    first = [other.batch for other in entries].index(entry.batch)
    ratios = [played[first]["seconds"] / played[at]["seconds"] for played in rounds]
    return dict(
        model=entry.model,
        batch=entry.batch,
        program=entry.label,
        images_per_second=sum(t["images"] for t in turns) / sum(t["seconds"] for t in turns),
        ratio=statistics.median(ratios),
        ratios=ratios,
        peak_gib=turns[-1]["peak"] / 2**30,
    )


def run_contest(
    mode: str,
    entries: Sequence[Entry],
    inputs: Inputs,
    steps: int,
    rounds: int,
    warm_up: int | None = None,
    deadline: float | None = None,
) -> list[Row]:
    """Return each entry's row.

    With a ``deadline``, of ``time.monotonic``, the rows are of the rounds that end before it, and
    have no counts of waits and operators.
    """
    with ExitStack() as stack:
        players = [stack.enter_context(start(entry, mode, inputs, deadline)) for entry in entries]
        for player in players:
            player.wait()
            player.begin(warm_up or steps)  # All at once, since some may compile.
        for player in players:
            player.wait()
        played: list[list[dict[str, float]]] = []
        try:
            while len(played) < rounds:
                played.append([player.play(steps) for player in players])
        except TimeoutError:
            if not played:
                raise
        counts = [{} if deadline else player.play(1, counting=True) for player in players]
    return [_row(at, entries, played) | counts[at] for at in range(len(entries))]


def spread(ratios: Sequence[float]) -> str:
    """Format the median and the range of the rounds' ratios."""
    median = statistics.median(ratios)
    return f"{median:.2f}" + f" ({min(ratios):.2f}–{max(ratios):.2f})" * (median != 1)


def table(rows: list[Row]) -> str:
    """Format the rows for the docs."""
    counted = ["waits", "operators"] if all("waits" in row for row in rows) else []
    lines = [
        "| Model | Contest | Batch | Program | Images/s | Ratio (range) | Peak GiB |"
        + "".join(f" {name.capitalize()} |" for name in counted),
        "|---|---|--:|---|--:|--:|--:|" + "--:|" * len(counted),
    ]
    for row in rows:
        lines.append(
            f"| {MODELS[row['model']]} | {row['contest']} | {row['batch']} | {row['program']} "
            f"| {row['images_per_second']:.3g} | {spread(row['ratios'])} | {row['peak_gib']:.2f} |"
            + "".join(f" {row[name]} |" for name in counted)
        )
    return "\n".join(lines) + "\n"


def describe_machine(device: torch.device) -> dict[str, Any]:
    """Return what a reader of the figures needs to know."""
    processor = torch.cuda.get_device_name() if device.type == "cuda" else platform.machine()
    return dict(device=processor, cores=cores_per_rank(), torch=torch.__version__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data-root", type=Path, required=True, help="COCO, or a part of it with 130 val images")
    add("--models", nargs="+", choices=_WITH_PEERS, default=_WITH_PEERS)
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
    machine = describe_machine(device)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(args.data_root.resolve(), Path(scratch))
        for name, (mode, entries) in contests(device, args.compile).items():
            training = mode == "train"
            steps = args.steps or (20 if device.type == "cuda" else 1 if training else 2)
            warm_up = args.warm_up if training else None
            for model in args.models if name in (args.contests or [name]) else []:
                for batch in args.batch_sizes if training else [1]:
                    print(f"{MODELS[model]}, {name}, batch {batch}", file=sys.stderr)
                    sized = [replace(entry, model=model, batch=batch) for entry in entries]
                    found = run_contest(mode, sized, inputs, steps, args.rounds, warm_up)
                    rows += [dict(row, contest=name) for row in found]
                    write_json(args.out / "detectors.json", dict(machine=machine, rows=rows))
    (args.out / "detectors.md").write_text(table(rows), encoding="utf-8")
    print(table(rows))


if __name__ == "__main__":
    main()
