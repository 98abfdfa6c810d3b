"""What IVR's reasoning costs, on a GPU if there is one.

    python -m tools.benchmarks.ivr_cost rounds    # Against the literal form
    python -m tools.benchmarks.ivr_cost largest   # Peak memory at 1,000 regions of 3,993 classes
    python -m tools.benchmarks.ivr_cost detector --data-root data/coco

The sides take turns in one process. With OMP_NUM_THREADS=1, seconds are CPU seconds.
"""

import argparse
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
import numpy as np
import torch
from mmengine.logging import MMLogger
from mmengine.runner import Runner

from mmvisreason.apis import init_model
from mmvisreason.engine.precision import autocast
from mmvisreason.knowledge import KnowledgeGraph, write_graph
from mmvisreason.launch.device import keep_freed_memory, resolve_precision, select_device
from mmvisreason.models.acceleration import accelerated
from mmvisreason.models.ivr.reasoning import Reasoning
from mmvisreason.models.ivr.regions import Regions
from mmvisreason.models.rcnn.batch import Frames
from mmvisreason.plan import TrainFlags, make_plan
from mmvisreason.weights import read_checkpoint
from tools.benchmarks.counters import count
from tools.benchmarks.ivr_literal import dense_graph, literal_loss, literal_rounds
from tools.benchmarks.weights import RESNET50

_META = dict(img_shape=(600, 1000), scale_factor=(1, 1))
_TYPES, _SENDERS = 9, 3  # As many types as the paper has for ADE20K; senders a type and class.


def _seconds(step: Callable[[], None]) -> float:
    on_gpu = torch.cuda.is_available()
    clock = time.perf_counter if on_gpu or torch.get_num_threads() > 1 else time.process_time
    start = clock()
    step()
    if on_gpu:
        torch.cuda.synchronize()
    return clock() - start


def contest(title: str, steps: Sequence[Callable[[], None]], turns: int) -> None:
    """Print both sides' median time after a warm-up, and the first one's over the second's."""
    _, *times = ([_seconds(step) for step in steps] for _ in range(turns + 1))
    first, second = map(statistics.median, zip(*times, strict=True))
    low, *_, high = ratios = sorted(a / b for a, b in times)
    spread = f"{statistics.median(ratios):.2f} ({low:.2f}–{high:.2f})"
    print(f"{title}: {first:.2f} s and {second:.2f} s, ratio {spread}", flush=True)


class Rounds:
    """The paper's widths, on one image of 600×1000 pixels with random regions and edges."""

    def __init__(self, regions: int, classes: int, device: torch.device) -> None:
        torch.manual_seed(0)
        edges = np.argwhere(np.ones((_TYPES, classes, _SENDERS)))
        edges[:, 2] += np.random.default_rng(0).integers(classes, size=len(edges) // 3).repeat(3)
        edges[:, 2] %= classes
        vectors = torch.nn.functional.normalize(torch.randn(classes, 300)).numpy()
        names, types = (list(map(str, range(n))) for n in (classes, _TYPES))
        graph = KnowledgeGraph(names, types, edges, np.full(len(edges), 1 / _SENDERS), vectors)
        with tempfile.TemporaryDirectory() as folder:
            write_graph(file := Path(folder, "graph.json"), graph)
            modules: Any = dict(local_module={}, global_module=dict(graph=dict(file=file)))
            self.core = Reasoning(1024, 2048, classes, False, **modules)
        self.core.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        with device:
            corners = torch.rand(regions, 2, 2).sort(1)[0] * torch.tensor([1000, 600])
            self.boxes, self.labels = corners.flatten(1), torch.randint(classes, (regions,))
            self.crops = torch.rand(regions, 7, 7, 1024)
            self.inputs = torch.rand(regions, 2048), torch.randn(regions, classes)

    def ours(self) -> torch.Tensor:
        regions = Regions([self.boxes], Frames.of([_META], self.boxes.device), _META["img_shape"])
        predictions = self.core(regions, self.crops, *self.inputs)
        losses = self.core.losses(
            regions, predictions, self.labels, torch.ones_like(regions.trust[0])
        )
        return torch.stack(list(losses.values())).sum()

    def literal(self, matrices: torch.Tensor) -> torch.Tensor:
        crops = self.crops.permute(0, 3, 1, 2)
        logits = literal_rounds(self.core, self.boxes, _META, crops, *self.inputs, None, matrices)
        return literal_loss(logits, self.labels, self.core.beta)

    def step(self, loss: Callable[[], torch.Tensor], precision: str, training: bool) -> None:
        with (
            torch.set_grad_enabled(training),
            autocast(self.boxes.device, precision),
            accelerated(self.core),
        ):
            value = loss()
        if training:
            value.backward()
            self.core.zero_grad()


def rounds(args: argparse.Namespace, device: torch.device) -> None:
    case = Rounds(args.regions, 1484, device)
    sides = partial(case.literal, dense_graph(case.core.global_module.graph)), case.ours
    for precision in args.precisions:
        for mode in args.modes:
            steps = [partial(case.step, side, precision, mode == "train") for side in sides]
            contest(f"{mode}, {precision}, literal and ours", steps, args.turns)


def largest(args: argparse.Namespace, device: torch.device) -> None:
    case = Rounds(1000, 3993, device)
    for mode in args.modes:
        seconds = _seconds(partial(case.step, case.ours, args.precisions[0], mode == "train"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        peak = torch.cuda.max_memory_allocated() if device.type == "cuda" else peak
        print(
            f"{mode}, {args.precisions[0]}: {seconds:.1f} s, peak {peak / 1e9:.1f} GB", flush=True
        )


def _detector_step(name: str, root: Path, precision: str, device: torch.device) -> Callable:
    """Return one SGD step on the next batch of real images, which are loaded beforehand."""
    cfg = make_plan(name, TrainFlags(data_root=root), device, ["train"]).config()
    model: Any = init_model(cfg, device=device).train()
    model.init_weights()
    model.backbone.load_pretrained(read_checkpoint(RESNET50))
    optimizer = torch.optim.SGD(model.parameters(), 1e-5, 0.9, fused=True)
    np.random.seed(0)
    loader = Runner.build_dataloader(cfg.train_dataloader, seed=0)
    batches = [batch for batch, _ in zip(loader, range(32), strict=False)]

    def step() -> None:
        batches.append(batches.pop(0))
        with autocast(device, precision), accelerated(model):
            losses = model(**model.data_preprocessor(batches[-1], True), mode="loss")
        model.parse_losses(losses)[0].backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def detector(args: argparse.Namespace, device: torch.device) -> None:
    for precision in args.precisions:
        names = "faster_rcnn_ivr_r50_coco", "faster_rcnn_r50_coco"
        steps = [_detector_step(name, args.data_root, precision, device) for name in names]
        contest(f"{precision}, with the head and without", steps, args.turns)
        for name, step in zip(names, steps, strict=True):
            with count(device) as counts:
                step()
            print(f"{name}: {counts.waits} host waits, {counts.operators} operators")


def main() -> None:
    cases = dict(rounds=rounds, largest=largest, detector=detector)
    device = select_device()
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("case", choices=list(cases))
    add("--data-root", type=Path, default=Path("data/coco"))
    add("--precisions", nargs="+", default=[*{resolve_precision("auto", device): 0, "fp32": 0}])
    add("--modes", nargs="+", choices=["test", "train"], default=["test", "train"])
    add("--regions", type=int, default=100)
    add("--turns", type=int, default=3)
    args = parser.parse_args()
    MMLogger.get_instance("benchmark", log_level="ERROR")
    keep_freed_memory()
    cases[args.case](args, device)


if __name__ == "__main__":
    main()
