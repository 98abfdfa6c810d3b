"""Test and time this project on the GPU at hand, in under nine minutes: ``make gpu-report``.

It needs no data and no network. Each part has a time limit, and the report is saved after each, so
a part that fails or runs out of time costs only its own rows.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmvisreason.errors import InputError
from mmvisreason.files import write_json
from mmvisreason.launch.device import resolve_precision, select_device
from tools.benchmarks.coco_like import SIZES, write_split
from tools.benchmarks.detectors import Row, describe_machine, ours, run_contest, table
from tools.benchmarks.programs import Entry, Inputs
from tools.benchmarks.weights import write_resnet50
from tools.simulated_gpu.settings import is_simulated

_ROOT = Path(__file__).parents[2]
_SECONDS = 515  # Which leaves time to start, and to end the programs.
_STEPS, _ROUNDS = 12, 5
_IMAGES, _DISTINCT = 2000, 64


@dataclass(frozen=True)
class Part:
    """A contest at each of ``batches``, all at once. Without a ``model``, the GPU tests."""

    seconds: float
    model: str | None = None
    batches: tuple[int, ...] = ()
    compiled: bool = False


# The most useful first. The limits add up to more than there is, since most parts end early.
PARTS = {
    "tests": Part(110),
    "faster-2": Part(60, "faster_rcnn", (2,)),
    "faster-8": Part(70, "faster_rcnn", (8,)),
    "compiled": Part(300, "faster_rcnn", (2, 8), compiled=True),
    "mask-2": Part(60, "mask_rcnn", (2,)),
    "mask-8": Part(70, "mask_rcnn", (8,)),
}


@dataclass
class Report:
    """What is known so far. ``outcomes`` has a line for each part."""

    machine: dict[str, object]
    outcomes: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def markdown(self) -> str:
        """Format the report for the docs."""
        head = "{device}, {cores} cores, torch {torch}.".format(**self.machine)
        head += " **Times on the simulated GPU mean nothing.**" * is_simulated()
        parts = "".join(f"- `{name}`: {outcome}\n" for name, outcome in self.outcomes.items())
        return f"{head}\n\n{parts}\n{table(self.rows) if self.rows else ''}"

    def save(self, out: Path) -> None:
        """Write the report as JSON and as Markdown."""
        write_json(out / "report.json", vars(self))
        (out / "report.md").write_text(self.markdown(), encoding="utf-8")


def _run_tests(log: Path, deadline: float) -> str:
    """Run the quick GPU tests, and return pytest's summary."""
    command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "@tests/gpu/on_the_card.txt"]
    env = {**os.environ, "MMVISREASON_GPU": "1"}
    with log.open("w") as output:
        tests = subprocess.Popen(
            command, cwd=_ROOT, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        status = tests.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        raise TimeoutError(log.read_text()) from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(tests.pid, signal.SIGKILL)
    if status:
        raise RuntimeError(log.read_text())
    return log.read_text().splitlines()[-1].strip("= ")


def _entries(part: Part, precision: str) -> list[Entry]:
    amp = ("--amp",) * (precision != "fp32")  # A CPU without bf16 would take minutes for a step.
    stock = Entry(", ".join(["mmdet R50", *amp]), "mmdet", flags=amp)
    peer = Entry(", ".join(["torchvision R50", *amp]), "torchvision", flags=amp)
    compiled = ours("rla50", precision, "--compile")
    entries = [stock, compiled] if part.compiled else [stock, peer, ours("rla50", precision)]
    return [replace(one, model=str(part.model), batch=n) for n in part.batches for one in entries]


def _inputs(scratch: Path, compiled: bool, small: bool) -> Inputs:
    """Generate the data and the weights. Each canvas takes long to compile, so that gets one."""
    data, weights = scratch / ("one size" if compiled else "four sizes"), scratch / "resnet50.pth"
    if not data.is_dir():
        sizes = SIZES[:1] if compiled else SIZES
        write_split(data, "train2017", _IMAGES, _DISTINCT, sizes)
        write_split(data, "val2017", 2, 2, sizes)
    if not weights.is_file():
        write_resnet50(weights)
    return Inputs(data, scratch, str(weights), small)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    add("--time-factor", type=float, default=1, help="multiplies every time limit")
    add(
        "--small", action="store_true", help="rehearse with one step of small images, on any device"
    )
    add("--out", type=Path, default=Path("work_dirs/gpu_report"))
    args = parser.parse_args()
    end = time.monotonic() + _SECONDS * args.time_factor
    try:
        device = select_device()
    except InputError as error:
        parser.error(str(error))
    if device.type != "cuda" and not args.small:
        parser.error("There is no GPU. To rehearse on the CPU, pass --small --time-factor 10.")

    report, failed = Report(describe_machine(device)), False
    steps, rounds = (1, 1) if args.small else (_STEPS, _ROUNDS)
    report.save(args.out)
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.parts:
            part, log, began = PARTS[name], args.out / f"{name}.log", time.monotonic()
            deadline = min(began + part.seconds * args.time_factor, end)
            log.unlink(missing_ok=True)
            try:
                if deadline <= began:
                    raise TimeoutError("The earlier parts left no time to start this one.")
                if part.model is None:
                    outcome = _run_tests(log, deadline)
                else:
                    entries = _entries(part, resolve_precision("auto", device))
                    inputs = _inputs(Path(scratch), part.compiled, args.small)
                    rows = run_contest("train", entries, inputs, steps, rounds, deadline=deadline)
                    contest = "one image size" if part.compiled else "four image sizes"
                    report.rows += [dict(row, contest=contest) for row in rows]
                    outcome = f"{len(rows[0]['ratios'])} × {steps} steps"
            except (RuntimeError, TimeoutError) as error:
                log.write_text(str(error), encoding="utf-8")
                what = "ran out of time" if isinstance(error, TimeoutError) else "failed"
                outcome, failed = f"**{what}**, see {log.name}", True
            report.outcomes[name] = f"{outcome} ({time.monotonic() - began:.0f} s)"
            report.save(args.out)
            print(f"{name}: {report.outcomes[name]}", file=sys.stderr)
    print(f"{report.markdown()}\nSaved as {args.out / 'report.md'}.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
