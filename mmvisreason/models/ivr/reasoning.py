"""The rounds of IVR (arXiv 1803.11189), the attention over their predictions, and their loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.models.ivr.global_module import GlobalModule, GlobalRounds
from mmvisreason.models.ivr.layers import attention_layer, direction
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
    """Average (R, ...) `losses` by `weights` in each image, then over those with any weight."""
    totals = regions.pad(weights).sum(1)
    counted = totals > 0
    divisors = torch.where(counted, totals, 1) * counted.sum(0).clamp(min=1)
    return (losses * (weights / divisors[regions.image])).sum(0)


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
        self.first_attention = None if reads_start else attention_layer(vector_width)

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
            attention = [self.local_module.readout.attend(running["local"].read())]
        else:
            attention = [self.first_attention(direction(vectors))]

        logits, latest = {"baseline": baseline}, dict.fromkeys(running, first)
        readouts: dict[str, list[Tensor]] = {name: [] for name in running}
        for number in range(1, self.rounds + 1):
            both = torch.cat(list(latest.values()), dim=1)
            for name, run in running.items():
                hidden = run(both if self.cross_feed else latest[name], latest[name])
                own = run.module.readout.logits(hidden).to(first.dtype)
                logits[f"{name}_{number}"] = own = first + own if self.residual else own
                latest[name] = own.detach()
                readouts[name].append(hidden)

        by_module = [
            running[name].module.readout.attend(torch.stack(own, 1))
            for name, own in readouts.items()
        ]
        attention.append(torch.cat(by_module, dim=2).flatten(1))
        shares = torch.cat(attention, dim=1).to(first.dtype).softmax(1)
        # Mixed as differences, so that predictions which all agree come out unrounded.
        changes = torch.stack([own.detach() for own in logits.values()], dim=1) - first[:, None]
        final = first + (shares[..., None] * changes).sum(1)
        memories = running["local"].states if self.local_module else []
        edges = running["global"].edges if self.global_module else None
        return Predictions(logits, shares, final, memories, edges)

    def losses(
        self, regions: Regions, predictions: Predictions, labels: Tensor, weights: Tensor
    ) -> dict[str, Tensor]:
        """Return each module's loss and the mix's, for (R,) `labels` with these `weights`."""
        names = list(predictions.stages)
        logits = torch.stack(list(predictions.stages.values()), dim=1)
        wanted = labels[:, None].expand(-1, len(names))
        errors = F.cross_entropy(logits.flatten(0, 1), wanted.flatten(), reduction="none")
        errors = errors.view_as(wanted)
        # The stages are the baseline, then the modules in turn for each round, then the mix. A
        # module's loss weighs a region by how wrong its own prediction before was.
        modules = (len(names) - 2) // self.rounds
        doubts = (1 - (-errors.detach()).exp()).clamp(min=self.beta)
        before = [doubts[:, :1].expand(-1, modules), doubts[:, 1 : -1 - modules]]
        shares = F.pad(torch.cat(before, dim=1), (0, 1), value=1) * weights[:, None]
        rounds, final = mean_by_image(regions, errors[:, 1:], shares).split([len(names) - 2, 1])
        by_module = zip(
            names[1 : 1 + modules], rounds.view(-1, modules).mean(0).unbind(), strict=True
        )
        return {"loss_final": final[0]} | {f"loss_{name[:-2]}": loss for name, loss in by_module}
