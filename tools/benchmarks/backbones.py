"""Time AOGNet-12M against its plain form, and RLA-ResNet-50 against ResNet-50.

    python -m tools.benchmarks.backbones --out backbones.json

The two sides of a case take turns in one process, and each reports its median. The plain form is
the tests' oracle: node by node, with separate norms, in NCHW. It runs on the GPU if there is one.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
import torch
from torch import Tensor

from mmvisreason.engine.precision import autocast
from mmvisreason.files import write_json
from mmvisreason.launch.device import keep_freed_memory, resolve_precision, select_device
from mmvisreason.models.acceleration import accelerated
from mmvisreason.models.backbones import AOGNet, Backbone, ResNet, RLAResNet
from mmvisreason.text import format_table
from tests.models.backbones import plain
from tools.benchmarks.counters import count

Step = Callable[[Tensor], None]

_WARM_UP_TURNS = 2
_MIN_TURNS = 5


@dataclass(frozen=True)
class Side:
    """One way to run a backbone."""

    name: str
    build: Callable[[], Backbone]
    precision: str
    is_plain: bool = False

    def step(self, device: torch.device, training: bool) -> Step:
        """Return one forward pass, or one whole SGD step."""
        layout = torch.contiguous_format if self.is_plain else torch.channels_last
        net: Any = self.build().train(training)
        net.to(device, memory_format=layout)
        forward = partial(plain.aognet, net) if self.is_plain else net
        trainable = [p for p in net.parameters() if p.requires_grad]
        optimizer = torch.optim.SGD(trainable, 1e-4, 0.9, fused=None if self.is_plain else True)

        def run(images: Tensor) -> None:
            fast = nullcontext() if self.is_plain else accelerated(net)
            with torch.set_grad_enabled(training), autocast(device, self.precision), fast:
                outputs = forward(images.contiguous(memory_format=layout))
            if training:
                outputs[-1].mean((2, 3)).float().square().mean().backward()
                optimizer.step()
                optimizer.zero_grad()

        return run


@dataclass(frozen=True)
class Case:
    """Two sides on images of one shape. The ratio is the first side's time over the second's."""

    name: str
    shape: tuple[int, int, int]  # Images, height, width.
    training: bool
    sides: tuple[Side, Side]


def cases(device: torch.device) -> Iterator[Case]:
    """Yield the comparisons. A CPU trains on smaller batches."""
    default, on_gpu = resolve_precision("auto", device), device.type == "cuda"
    batch, detection = (32, (2, 800, 1344)) if on_gpu else (8, (1, 800, 1344))
    for precision in dict.fromkeys(["fp32", default]):
        sides = Side("plain", AOGNet, precision, True), Side("ours", AOGNet, precision)
        for images in (1, 32):
            yield Case("AOGNet-12M inference", (images, 224, 224), False, sides)
    sides = Side("plain", AOGNet, "fp32", True), Side("ours", AOGNet, default)
    for images in (batch, 4 * batch):
        yield Case("AOGNet-12M training", (images, 224, 224), True, sides)

    def pair(precision: str, **options: Any) -> tuple[Side, Side]:
        rla = Side("RLA-50", partial(RLAResNet, **options), precision)
        return rla, Side("ResNet-50", partial(ResNet, **options), precision)

    yield Case("RLA-50 training", (batch, 224, 224), True, pair(default))
    for precision in dict.fromkeys(["fp32", default]):
        sides = pair(precision, frozen_stages=1, norm_eval=True)
        yield Case("RLA-50 detector inference", (1, *detection[1:]), False, sides)
        yield Case("RLA-50 detector training", detection, True, sides)


def _seconds(step: Step, images: Tensor) -> float:
    start = time.perf_counter()
    step(images)
    if images.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def measure(case: Case, device: torch.device, seconds: float) -> dict[str, Any]:
    """Warm both sides up, then alternate them for about ``seconds``."""
    torch.manual_seed(0)
    images = torch.randn(case.shape[0], 3, *case.shape[1:], device=device)
    steps = [side.step(device, case.training) for side in case.sides]
    for step in steps * _WARM_UP_TURNS:
        _seconds(step, images)
    turns: list[list[float]] = []
    while len(turns) < _MIN_TURNS or sum(map(sum, turns)) < seconds:
        turns.append([_seconds(step, images) for step in steps])
    sides = []
    for side, step, times in zip(case.sides, steps, zip(*turns, strict=True), strict=True):
        with count(device) as counts:
            step(images[:, :, :64, :64])  # The calls do not depend on the size.
        median = 1e3 * statistics.median(times)
        sides.append(
            dict(name=side.name, precision=side.precision, ms=median, operators=counts.operators)
        )
    ratio = statistics.median(first / second for first, second in turns)
    return dict(case=case.name, shape=case.shape, turns=len(turns), sides=sides, ratio=ratio)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("backbones.json"))
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--seconds", type=float, default=3, help="least time for each case")
    args = parser.parse_args()
    device = select_device()
    keep_freed_memory()
    # Two networks in one process would evict each other's kernels, which no real run suffers.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
    results = [
        measure(case, device, args.seconds) for case in cases(device) if args.only in case.name
    ]
    hardware = (
        torch.cuda.get_device_name()
        if device.type == "cuda"
        else f"{torch.get_num_threads()} CPU threads"
    )
    write_json(args.out, dict(device=hardware, torch=torch.__version__, results=results))
    rows = [
        [
            result["case"],
            "×".join(map(str, result["shape"])),
            *(
                "{name} {precision}: {ms:.1f} ms, {operators} calls".format(**s)
                for s in result["sides"]
            ),
            f"{result['ratio']:.2f}",
        ]
        for result in results
    ]
    print(format_table([hardware, "images", "first", "second", "first/second"], rows))


if __name__ == "__main__":
    main()
