"""Time VSRAM on a batch against one image at a time, and native-size glimpses against their area.

    python -m tools.benchmarks.glimpses

The sides of a case share one model, take turns, and each report their median. The clock is CPU
time on a CPU, so run it on one thread there, and wall time on a GPU.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
import torch
from torch import Tensor

from mmvisreason.apis import init_model
from mmvisreason.config.loading import load_config
from mmvisreason.engine.precision import autocast
from mmvisreason.launch.device import keep_freed_memory, resolve_precision, select_device
from mmvisreason.text import format_table

_TURNS = 5
_NATIVE = {"model.sensor.native_step": 32}
_NATIVE_DIGITS = {  # The pixel layer reads only one size.
    "model.backbone": dict(
        _delete_=True, type="mmvisreason.ResNet", depth=14, base_channels=16, num_stages=1
    ),
    "model.neck": dict(_delete_=True, type="GlobalAveragePooling"),
    "model.feature_channels": 64,
    "model.sensor": dict(pixels=28, native_step=4),
}
# Name, config, its changes, the batch's shape, and whether to time the backward pass too.
_CASES: list[tuple[str, str, dict[str, Any], tuple[int, ...], bool]] = [
    ("Pixel layer, resized", "vsram_mnist", {}, (64, 1, 28, 28), False),
    ("Pixel layer, resized, training", "vsram_mnist", {}, (64, 1, 28, 28), True),
    ("Small ResNet, native", "vsram_mnist", _NATIVE_DIGITS, (64, 3, 28, 28), False),
    ("Small ResNet, native, training", "vsram_mnist", _NATIVE_DIGITS, (64, 3, 28, 28), True),
    ("ResNet-50, resized", "vsram_r50_cub", {}, (8, 3, 224, 224), False),
    ("ResNet-50, native", "vsram_r50_cub", _NATIVE, (8, 3, 224, 224), False),
]


def milliseconds(sides: Sequence[Callable[[], Any]], device: torch.device) -> list[float]:
    """Return each side's median time, after a turn to warm up."""
    on_gpu = device.type == "cuda"
    clock = time.perf_counter if on_gpu else time.process_time
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(1 + _TURNS):
        for side, taken in zip(sides, times, strict=True):
            start = clock()
            side()
            if on_gpu:
                torch.cuda.synchronize()
            taken.append(clock() - start)
    return [1e3 * statistics.median(taken[1:]) for taken in times]


def _run(model: Any, batches: Sequence[Tensor], sides: Sequence[Tensor], precision: str) -> None:
    """Give each image's later glimpses its ``sides``, so that both ways read the same pixels."""
    for images, side in zip(batches, sides, strict=True):
        model.policy.glimpse = lambda action, side=side: torch.cat([action.draw[:, :2], side], 1)
        with torch.set_grad_enabled(model.training), autocast(images.device, precision):
            if not model.training:
                model(images)
                continue
            loss = model.parse_losses(model.loss(images, images.new_zeros(len(images)).long()))[0]
        loss.backward()


def main() -> None:
    device = select_device()
    precision = resolve_precision("auto", device)
    keep_freed_memory()
    rows = []
    for name, config, options, shape, training in _CASES:
        model: Any = init_model(load_config(config, options), device=device).train(training)
        images = torch.randn(shape, device=device)
        # Evenly over the policy's range, which makes as many native sizes as there can be.
        sides = torch.linspace(model.policy.smallest, 1, len(images), device=device)[:, None]
        ways = [
            partial(_run, model, images.split(size), sides.split(size), precision)
            for size in (1, len(images))
        ]
        single, batched = milliseconds(ways, device)
        figures = [f"{single:.1f}", f"{batched:.1f}", f"{single / batched:.2f}"]
        rows.append([name, "×".join(map(str, shape)), *figures])
    print(
        format_table([f"{device}, {precision}", "images", "singly, ms", "batched", "ratio"], rows)
    )

    def read(pixels: int) -> None:
        glimpses = images.new_tensor([0, 0, pixels / 224]).expand(len(images), 1, 3)
        with torch.no_grad(), autocast(device, precision):
            model.sensor.read(lambda crops: model.backbone(crops)[-1], images, glimpses, 1)

    sizes = (224, 160, 96, 64)
    times = milliseconds([partial(read, pixels) for pixels in sizes], device)
    rows = [
        [str(pixels), f"{(pixels / 224) ** 2:.2f}", f"{ms:.1f}", f"{ms / times[0]:.2f}"]
        for pixels, ms in zip(sizes, times, strict=True)
    ]
    print(format_table(["One native glimpse, pixels", "area", "ms", "share of the time"], rows))


if __name__ == "__main__":
    main()
