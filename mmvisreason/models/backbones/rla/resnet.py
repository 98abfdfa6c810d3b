"""RLA-ResNet, with the keys and the function of fangyanwen1106/RLANet.

Departures from that code, none of which changes a result that it can compute:

- The hidden state is pooled in ceil mode, so any input size works.
- An update that nothing reads is skipped, and its norm frozen, so that DDP accepts the network.
- ``[x, h]`` is never formed. ``conv1`` is split by input, and its ``x`` half runs in one
  convolution with the previous block's projection, which reads the same ``x``.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.logging import print_log
from torch import Tensor, nn

from mmvisreason.models.backbones.folding import fold
from mmvisreason.models.backbones.resnet import BottleneckNet
from mmvisreason.models.backbones.rla.warm_start import holds_recurrence, start_from_resnet
from mmvisreason.registry import MODELS
from mmvisreason.weights import (
    Checkpoint,
    backbone_state,
    load_state,
    pretrained_source,
    read_checkpoint,
)

TAPS = ("output", "branch", "shortcut")
Position = tuple[int, int]  # Stage, block.


@MODELS.register_module()
class RLAResNet(BottleneckNet):
    """A ResNet whose blocks read and update a hidden state. Also takes ``BottleneckNet``'s arguments.

    Args:
        hidden_channels: The width k of the hidden state.
        tap: What of a block updates the state. The authors' weights need ``'output'``, although
            the paper describes ``'branch'``.
        with_hidden: Append the normalised state to the last stage's output, giving C + k
            channels, as the classifier does.
        warm_start: The weights come from a plain ResNet, so the recurrent path is untrained and
            is not frozen with its stage. By default this follows the file in ``init_cfg``.
    """

    def __init__(
        self,
        hidden_channels: int = 32,
        tap: str = "output",
        with_hidden: bool = False,
        warm_start: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.require(tap in TAPS, f"tap={tap!r} must be one of {TAPS}")
        self.require(
            not with_hidden or self.out_indices[-1] == self.num_stages - 1,
            "with_hidden=True needs the last stage among out_indices",
        )
        self.hidden_channels = k = hidden_channels
        self.tap = tap
        self.with_hidden = with_hidden
        self.warm_start = self._starts_warm() if warm_start is None else warm_start
        stages = [self.make_stage(stage, side_channels=k) for stage in range(self.num_stages)]
        self.conv_outs: Any = nn.ModuleList(
            nn.Conv2d(stage[0].out_channels, k, 1, bias=False) for stage in stages
        )
        self.recurrent_convs = nn.ModuleList(nn.Conv2d(k, k, 3, 1, 1, bias=False) for _ in stages)
        self.stages: Any = nn.ModuleList(stages)
        self.stage_bns: Any = nn.ModuleList(
            nn.ModuleList(self.make_norm(k) for _ in stage) for stage in stages
        )
        if with_hidden:
            self.bn2 = self.make_norm(k)
        self.finish()

    def _starts_warm(self) -> bool:
        """Look into a local file. Building downloads nothing, so a remote one counts as plain."""
        source = pretrained_source(self.init_cfg)
        if source is None:
            return False
        return not (Path(source).is_file() and holds_recurrence(read_checkpoint(source).state))

    def _recurrent_parts(self, stage: int) -> list[nn.Module]:
        return [self.conv_outs[stage], self.recurrent_convs[stage], self.stage_bns[stage]]

    def parts(self, stage: int) -> Iterable[nn.Module]:
        if stage < 0:
            return [self.conv1, self.bn1]
        return [self.stages[stage], *self._recurrent_parts(stage)]

    def frozen_parts(self) -> list[nn.Module]:
        frozen, last = super().frozen_parts(), self.out_indices[-1]
        if self.warm_start and (self.frozen_stages <= last or self.with_hidden):
            learning = [p for s in range(self.frozen_stages) for p in self._recurrent_parts(s)]
            frozen = [part for part in frozen if part not in learning]
        if not self.with_hidden:
            only_update = len(self.stages[last]) == 1
            frozen += self._recurrent_parts(last) if only_update else [self.stage_bns[last][-1]]
        return frozen

    def load_pretrained(self, checkpoint: Checkpoint) -> None:
        """Load RLA weights as they are, or start warm from a plain ResNet's."""
        if holds_recurrence(checkpoint.state):
            state = backbone_state(checkpoint, self.state_dict())
            lacks_head_norm = self.with_hidden and "bn2.weight" not in state  # A detector's file.
            fresh = [f"bn2.{key}" for key in self.bn2.state_dict()] if lacks_head_norm else []
            load_state(self, state, checkpoint.source, fresh)
            return
        self.require(
            self.warm_start or self.frozen_stages < 1,
            f"{checkpoint.source} has no recurrent path, which warm_start=False would freeze "
            "untrained; leave warm_start out",
        )
        start_from_resnet(self, checkpoint)
        print_log(
            "Warm start: RLA begins as this plain ResNet, and its recurrent path learns from here. "
            "The published APs belong to the authors' ImageNet RLA weights: download them from "
            "github.com/fangyanwen1106/RLANet and pass `--pretrained FILE`.",
            "current",
        )

    def _update(self, at: Position, hidden: Tensor | None, projected: Tensor) -> Tensor:
        """Return the state after block ``at``, from the state before it and the projected tap."""
        stage, index = at
        if hidden is not None:
            stride = self.stages[stage][index].stride
            pooled = F.avg_pool2d(hidden, stride, ceil_mode=True) if stride > 1 else hidden
            projected = projected + pooled
        return self.recurrent_convs[stage](self.stage_bns[stage][index](projected).tanh())

    def _step(
        self, before: Position | None, at: Position, x: Tensor, tap: Tensor, hidden: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Update the state for block ``before``, then run block ``at``. A zero state is None."""
        block, k = self.stages[at[0]][at[1]], self.hidden_channels
        frozen = at[0] < self.frozen_stages
        weight, bias, folded = fold(block.conv1, block.bn1)
        from_x, from_hidden = weight.split([x.shape[1], k], dim=1)
        if before is None:
            reduced = F.conv2d(x, from_x, bias)
        else:
            projection = self.conv_outs[before[0]]
            if self.tap == "output" and not frozen:
                both = F.conv2d(x, torch.cat([projection.weight, from_x]))
                projected, reduced = both.split([k, len(from_x)], dim=1)
            else:
                projected, reduced = projection(tap), F.conv2d(x, from_x)
            hidden = self._update(before, hidden, projected)
            # A frozen block passes no gradient to the state: either both are frozen, or after a
            # warm start its weights on the state are zero.
            reduced = F.conv2d(hidden.detach() if frozen else hidden, from_hidden, bias).add_(
                reduced
            )
        branch, shortcut = (
            block.branch(reduced if folded else block.bn1(reduced)),
            block.shortcut(x),
        )
        x = (branch + shortcut if self.tap == "branch" else branch.add_(shortcut)).relu_()
        return x, {"output": x, "branch": branch, "shortcut": shortcut}[self.tap], hidden

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        x = tap = self.stem(images)
        hidden, before, outputs = None, None, []
        for stage in range(self.out_indices[-1] + 1):
            for index in range(len(self.stages[stage])):
                step = partial(self._step, before, (stage, index))
                x, tap, hidden = self.run_block(step, x, tap, hidden)
                before = (stage, index)
            if stage in self.out_indices:
                outputs.append(x)
        if self.with_hidden and before is not None:
            hidden = self._update(before, hidden, self.conv_outs[-1](tap))
            outputs[-1] = torch.cat([x, self.bn2(hidden).relu()], dim=1)
        return tuple(outputs)
