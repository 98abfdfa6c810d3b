"""Try the ops, the precision and the collectives on the ranks of a job, before a run does."""

import time
from collections.abc import Callable
from copy import deepcopy

import torch
import torch.distributed as dist
from mmengine.dist import get_rank, get_world_size
from torch import Tensor, nn
from torch.testing import assert_close
from torchvision import ops as plain

from mmvisreason.engine.precision import PrecisionOptimWrapper
from mmvisreason.errors import InputError
from mmvisreason.launch.device import resolve_precision
from mmvisreason.launch.group import from_all
from mmvisreason.ops import boxes

_SUMMED_VALUES = 2**23  # 32 MiB, about one of DDP's buckets.
_ROUNDING = {"fp32": 0.01, "fp16": 0.02, "bf16": 0.1}  # Of a gradient.


def _ops(device: torch.device) -> str:
    """Compare the device with the CPU."""
    corner = torch.rand(200, 2) * 40
    found = torch.cat([corner, corner + 1 + torch.rand(200, 2) * 20], 1)
    scores, features = torch.randperm(200).float(), torch.randn(1, 16, 64, 64)

    def on(where: torch.device | str) -> list[Tensor]:
        rois, maps = found.to(where), features.to(where, copy=True).requires_grad_()
        pooled = plain.roi_align(maps, [rois], 7, aligned=True)
        pooled.square().mean().backward()
        kept = plain.nms(rois, scores.to(where), 0.5)
        return [pooled, torch.as_tensor(maps.grad), kept, boxes.iou(rois[None], rois[None])]

    results = on(device)
    assert_close(results, on("cpu"), check_device=False, atol=1e-4, rtol=1e-4)
    assert_close(results[-1][0].cpu(), plain.box_iou(found, found), atol=1e-4, rtol=1e-4)
    return "RoIAlign, NMS and IoU agree with the CPU's"


def _step(network: nn.Module, images: Tensor, precision: str) -> Tensor:
    """Return what one step of fused SGD adds to the weights."""
    before = torch.cat([weight.detach().flatten() for weight in network.parameters()])
    optimizer = torch.optim.SGD(network.parameters(), lr=1, fused=True)
    wrapper = PrecisionOptimWrapper(precision, optimizer=optimizer)
    with wrapper.optim_context(network):
        loss = network(images).float().square().mean()
    wrapper.update_params(loss)
    return torch.cat([weight.detach().flatten() for weight in network.parameters()]) - before


def _precision(device: torch.device) -> str:
    """Compare a training step in the default precision with one in fp32 on the CPU."""
    precision = resolve_precision("auto", device)
    layers = [nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 16, 3)]
    network, images = nn.Sequential(*layers), torch.randn(4, 16, 32, 32)
    moved = deepcopy(network).to(device).to(memory_format=torch.channels_last)
    step = _step(moved, images.to(device), precision).cpu()
    expected = _step(network, images, "fp32")
    error = float((step - expected).norm() / expected.norm())
    if not error < _ROUNDING[precision]:
        raise ArithmeticError(f"a step in {precision} is {error:.0%} away from the CPU's in fp32")
    return f"a training step in {precision} is within {error:.2%} of the CPU's in fp32"


def _collectives(device: torch.device) -> str:
    """Sum over the ranks as DDP does."""
    ranks = get_world_size()
    if ranks == 1:
        return "there is one rank, so nothing was sent"
    sums = []
    for _ in range(2):  # The first makes the connections.
        values = torch.full([_SUMMED_VALUES], get_rank() + 1.0, device=device)
        began = time.perf_counter()
        dist.all_reduce(values)
        sums += torch.stack(values.aminmax()).tolist()
        seconds = time.perf_counter() - began
    if set(sums) != {ranks * (ranks + 1) / 2}:
        raise ArithmeticError(f"the sum of 1 to {ranks} came out as {sorted(set(sums))}")
    size = values.nbytes // 2**20
    return f"{ranks} ranks summed {size} MiB over {dist.get_backend()} in {seconds:.3f} s"


_TESTS: dict[str, Callable[[torch.device], str]] = {
    "Ops": _ops,
    "Precision": _precision,
    "Collectives": _collectives,
}


def self_test(device: torch.device) -> list[str]:
    """Return a line for each test, or raise on every rank if any fails. All ranks call this."""
    lines = []
    for name, test in _TESTS.items():
        fault = None
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            try:
                lines.append(f"{name}: {test(device)}.")
            except (RuntimeError, AssertionError, ArithmeticError) as error:
                fault = f"rank {get_rank()} ({device}): {' '.join(str(error).split())}"
        if faults := list(filter(None, from_all(fault))):
            raise InputError(
                f"The test of {name.lower()} failed on " + "\nand on ".join(faults) + "\n"
                "Install torch and torchvision builds that match each other and the driver, "
                "or leave that node out."
            )
    return lines
