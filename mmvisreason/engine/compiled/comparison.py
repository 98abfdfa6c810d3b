"""Compare one compiled step with the eager one, on the user's own device and data.

Rounding alone can change which proposals are kept, so the eager step takes the compiled one's.
How much rounding may change the rest is measured too: as the eager step's distance from float32.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mmvisreason.engine.compiled.passes import CanvasPass, Passes, compile_whole
from mmvisreason.engine.loaders import seed_all
from mmvisreason.engine.precision import float32_for
from mmvisreason.ops.nms import suppress

_ROUNDING_FACTOR, _TOLERANCE = 4, 0.03
_WEIGHT = 64  # Of the loss, so that gradients in fp16 neither vanish nor overflow.

Results = dict[str, Tensor]


def _results(passes: Passes, run: Callable[[], tuple[Any, Tensor]]) -> Results:
    """Name the losses and proposal scores that `run` returns, and each part's gradient."""
    passes.gradients.flat.zero_()
    seed_all(0)
    terms, scores = run()
    results = {name: term.detach() for name, term in (terms or {}).items() if "loss_" in name}
    for name, part in passes.network.named_children():
        if grads := [p.grad.flatten() for p in part.parameters() if p.requires_grad]:
            results[f"the gradient of {name}"] = torch.cat(grads)
    return results | {"the proposals' scores": scores.clone()}


def _distance(found: Tensor, exact: Tensor) -> float:
    return float((found - exact).norm() / (exact.norm() + 1e-6))


def differences(passes: Passes, compiled: CanvasPass) -> list[str] | None:
    """Describe where the step on the loaded batch differs. None means that it does not fit."""
    network, gradients = passes.network, passes.gradients
    gradients.weight.fill_(_WEIGHT)
    found = _results(passes, lambda: (compiled(), compiled.proposals.scores))
    if "loss_cls" not in found:
        return None
    proposals = compiled.proposals._make(field.clone() for field in compiled.proposals)

    def eager(precision: str) -> tuple[Any, Tensor]:
        with passes.forward_pass(precision):
            stage = network.box_stage(compiled.images, passes.truth, proposals)
            losses = stage.losses | network.roi_head.mask_losses(stage.pyramid, stage.for_masks)
        with float32_for(precision):
            gradients.add([network.parse_losses(losses)[0]], [gradients.weight])
        return losses, stage.proposals.scores

    exact = rounded = _results(passes, lambda: eager("fp32"))
    if passes.precision != "fp32":
        rounded = _results(passes, lambda: eager(passes.precision))
    faults = []
    for name, value in exact.items():
        distance = _distance(found[name], value)
        limit = _ROUNDING_FACTOR * _distance(rounded[name], value) + _TOLERANCE
        if math.isfinite(limit) and not distance <= limit:
            faults.append(f"{name} by {distance:.0%}")
    kept = [
        run(proposals.boxes, proposals.valid, 0.5) for run in (suppress, compile_whole(suppress))
    ]
    if (share := float((kept[0] != kept[1]).float().mean())) > 0.01:
        faults.append(f"NMS in {share:.0%} of the boxes")
    return faults
