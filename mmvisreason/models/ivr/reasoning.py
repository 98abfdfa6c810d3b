"""The rounds of IVR (arXiv 1803.11189), the attention over their predictions, and their loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.models.ivr.global_module import GlobalModule, GlobalRounds
from mmvisreason.models.ivr.layers import Attention
from mmvisreason.models.ivr.local import LocalModule, LocalRounds
from mmvisreason.models.ivr.regions import Regions


@dataclass(frozen=True)
class Predictions:
    """What the rounds made of R regions. Logits are float32 under autocast too.

    Attributes:
        logits: (R, C) by name, in order: `baseline`, `local_1`, `global_1`, `local_2` and so on.
        attention: (R, len(logits)) shares in the final prediction.
        final: (R, C) logits.
        memories: The (B, H, W, D) spatial memory at the start and after each round, if any.
        edges: The result of `region_edges`, if they were used.
    """

    logits: dict[str, Tensor]
    attention: Tensor
    final: Tensor
    memories: list[Tensor]
    edges: Tensor | None

    @property
    def stages(self) -> dict[str, Tensor]:
        """The `logits`, and then the `final` ones."""
        return self.logits | {"final": self.final}

    def probabilities(self) -> Tensor:
        """Return the (R, S, C) softmax of the S `stages`."""
        return torch.stack(list(self.stages.values()), dim=1).softmax(2)


def is_on(name: str, settings: object) -> bool:
    """Tell a part's arguments from None, which leaves it out."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f"{name} is {settings!r}. Give its arguments, or None to leave it out.")
    return settings is not None


def mean_by_image(regions: Regions, losses: Tensor, weights: Tensor) -> Tensor:
    """Average (R,) `losses` by `weights` in each image, then over the images with any weight."""
    sums, totals = regions.pad(torch.stack([losses * weights, weights], dim=1)).sum(1).unbind(1)
    counted = totals > 0
    return (sums / torch.where(counted, totals, 1)).sum() / counted.sum().clamp(min=1)


class Reasoning(nn.Module):
    """Refines a baseline's logits. The region classifier and the RoI head both run this.

    Args:
        crop_channels, vector_width: Of the baseline's features for a region.
        classes: Not counting a `background`, whose logit is the last.
        rounds: Predictions of each module. All rounds share their weights.
        local_module, global_module: Their arguments, or None to leave one out.
        cross_feed: Write both modules' logits into each memory.
        beta: The least weight of a region in a round's loss, against 1 for one that the round
            before got wholly wrong. 1 weighs all alike.
        residual: Let the readouts see a region's own vector, and correct the baseline's logits.
            Otherwise, as in the paper, they predict from the memories alone.
        train_features: Let the reasoning's losses reach the features.
    """

    def __init__(
        self,
        crop_channels: int,
        vector_width: int,
        classes: int,
        background: bool,
        *,
        rounds: int = 2,
        local_module: Mapping[str, Any] | None = None,
        global_module: Mapping[str, Any] | None = None,
        cross_feed: bool = True,
        beta: float = 0.5,
        residual: bool = False,
        train_features: bool = False,
    ) -> None:
        super().__init__()
        modules = is_on("local_module", local_module) + is_on("global_module", global_module)
        if not (modules and rounds >= 1 and 0 < beta <= 1):
            raise InputError(
                "reasoning needs a local_module or a global_module, rounds of at least 1, and a "
                "beta above 0 and at most 1. For a region classifier alone, set reasoning=None."
            )
        self.rounds, self.cross_feed, self.beta = rounds, cross_feed, beta
        self.residual, self.train_features = residual, train_features
        logits = classes + background
        widths = logits * (modules if cross_feed else 1), logits, vector_width * residual
        self.local_module: Any = None
        self.global_module: Any = None
        if local_module is not None:
            self.local_module = LocalModule(crop_channels, *widths, **local_module)
        if global_module is not None:
            self.global_module = GlobalModule(vector_width, *widths, classes, **global_module)
        # The authors read the baseline's attention from the unwritten memory, at a read's cost.
        reads_start = self.local_module is not None and self.local_module.as_published
        self.first_attention = None if reads_start else Attention(vector_width, bounded=True)

    def forward(
        self, regions: Regions, crops: Tensor, vectors: Tensor, baseline: Tensor
    ) -> Predictions:
        """Reason from (R, 7, 7, F) crops, (R, V) vectors and the baseline's (R, C) logits.

        A spatial memory needs only the writers' crops.
        """
        if not self.train_features:
            crops, vectors = crops.detach(), vectors.detach()
        first = baseline.detach()
        running: dict[str, Any] = {}
        if self.local_module:
            running["local"] = LocalRounds(self.local_module, regions, crops, vectors)
        if self.global_module:
            running["global"] = GlobalRounds(self.global_module, regions, vectors)
        if self.first_attention is None:
            attention = [self.local_module.readout.attention(running["local"].read())]
        else:
            attention = [self.first_attention(vectors)]

        logits, latest = {"baseline": baseline}, dict.fromkeys(running, first)
        for number in range(1, self.rounds + 1):
            both = torch.cat(list(latest.values()), dim=1)
            for name, run in running.items():
                hidden = run(both if self.cross_feed else latest[name], latest[name])
                own = run.module.readout.logits(hidden).to(first.dtype)
                logits[f"{name}_{number}"] = own = first + own if self.residual else own
                latest[name] = own.detach()
                attention.append(run.module.readout.attention(hidden))

        shares = torch.cat(attention, dim=1).to(first.dtype).softmax(1)
        # Mixed as differences, so that predictions which all agree come out unrounded.
        changes = torch.stack([own.detach() - first for own in logits.values()], dim=1)
        final = first + (shares[..., None] * changes).sum(1)
        memories = running["local"].states if self.local_module else []
        edges = running["global"].edges if self.global_module else None
        return Predictions(logits, shares, final, memories, edges)

    def losses(
        self, regions: Regions, predictions: Predictions, labels: Tensor, weights: Tensor
    ) -> dict[str, Tensor]:
        """Return each module's loss and the mix's, for (R,) `labels` with these `weights`."""
        errors = {
            name: F.cross_entropy(logits, labels, reduction="none")
            for name, logits in predictions.stages.items()
        }
        losses = {"loss_final": mean_by_image(regions, errors["final"], weights)}
        for name in ("local", "global"):
            if f"{name}_1" in errors:
                own = [errors[f"{name}_{number + 1}"] for number in range(self.rounds)]
                doubts = (1 - (-error.detach()).exp() for error in [errors["baseline"], *own])
                terms = [
                    mean_by_image(regions, error, weights * doubt.clamp(min=self.beta))
                    for error, doubt in zip(own, doubts, strict=False)
                ]
                losses[f"loss_{name}"] = torch.stack(terms).mean()
        return losses
