"""The recurrence along the depth of a network, for any host and any cell.

Departures from fangyanwen1106/RLANet, none of which changes a result that it can compute:

- The hidden state is pooled in ceil mode, so any input size works.
- An update that nothing reads is skipped, and its layers frozen, so that DDP accepts the network.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvisreason.models.backbones.base import Backbone
from mmvisreason.models.backbones.layers import shrink
from mmvisreason.models.backbones.rla.cells import CELLS, State
from mmvisreason.weights import Checkpoint, backbone_state, load_state

HEAD_ACTIVATIONS: dict[str, Callable] = {"relu": F.relu, "relu6": F.relu6, "tanh": torch.tanh}
Position = tuple[int, int]  # Stage, block.


class HostBlock(nn.Module):
    """What the recurrence needs of a residual block."""

    stride: int
    out_channels: int
    relu_after_sum = False
    folds: Sequence[tuple[str, str]] = ()  # See ``models.acceleration``.

    def paths(self, x: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Return the branch, and the shortcut if there is one.

        ``hidden`` is (N, k, H, W) for (N, C, H, W) ``x``. It is None where it is zero or not read.
        """
        raise NotImplementedError

    def merge(self, branch: Tensor, shortcut: Tensor | None) -> Tensor:
        """Return the block's output."""
        if shortcut is None:
            return branch
        return (branch + shortcut).relu_() if self.relu_after_sum else branch + shortcut

    def forward(self, x: Tensor, hidden: Tensor | None) -> Tensor:
        return self.merge(*self.paths(x, hidden))


class Update(NamedTuple):
    """The layers that update the state after one block."""

    projection: nn.Conv2d
    norm: nn.Module
    cell: nn.Module


class RLA(Backbone):
    """A network whose blocks read and update a hidden state. Also takes ``Backbone``'s arguments.

    A host builds its stem and its stages of ``HostBlock``, and hands the stages to ``attach``.

    Args:
        hidden_channels: The width k of the state. 0 gives the plain host.
        tap: What of a block updates the state: its ``'output'``, ``'branch'`` or ``'shortcut'``.
        cell: The update rule, a key of ``CELLS``.
        shared: A stage's blocks share one projection and one cell.
        feedback: The blocks read the state. Without it, only the classifier does.
        with_hidden: End the last stage as the classifier does, with the state joined to it.
        head_activation: What follows the norm on the state there, a key of ``HEAD_ACTIVATIONS``.
    """

    taps: Sequence[str] = ("output", "branch", "shortcut")
    head_keys: tuple[str, ...] = ("bn2.",)  # What a classifier's file has and a detector's lacks.

    def __init__(
        self,
        hidden_channels: int = 32,
        tap: str = "branch",
        cell: str = "pre_activation",
        shared: bool = True,
        feedback: bool = True,
        with_hidden: bool = False,
        head_activation: str = "relu",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.require_choice("tap", tap, self.taps)
        self.require_choice("cell", cell, CELLS)
        self.require_choice("head_activation", head_activation, HEAD_ACTIVATIONS)
        self.require(hidden_channels >= 0, f"hidden_channels={hidden_channels} must be 0 or more")
        self.require(feedback or with_hidden, "feedback=False needs with_hidden=True")
        self.require(
            not with_hidden or self.out_indices[-1] == self.num_stages - 1,
            "with_hidden=True needs the last stage among out_indices",
        )
        self.hidden_channels = hidden_channels
        self.side_channels = hidden_channels if feedback else 0
        self.tap, self.cell_type, self.shared = tap, CELLS[cell], shared
        self.with_hidden, self.head_activation = with_hidden, head_activation

    def attach(self, stages: Sequence[Any], head_width: int | None = None) -> None:
        """Adopt the host's stages and add the recurrent path, under the authors' keys.

        ``head_width`` is the number of channels that an overridden ``head`` returns.
        """
        k = self.hidden_channels
        if k and self.shared:
            self.conv_outs: Any = nn.ModuleList(
                nn.Conv2d(stage[0].out_channels, k, 1, bias=False) for stage in stages
            )
            self.add_cells()
        self.stages: Any = nn.ModuleList(stages)
        if k and self.shared:
            self.stage_bns: Any = nn.ModuleList(
                nn.ModuleList(self.make_norm(k) for _ in stage) for stage in stages
            )
        elif k:
            for block in (block for stage in stages for block in stage):
                block.conv_out = nn.Conv2d(block.out_channels, k, 1, bias=False)
                block.recurrent_conv = self.cell_type(k)
                block.bn_rla = self.make_norm(k)
        if k and self.with_hidden and not self.cell_type.bounded:
            self.bn2 = self.make_norm(k)
        self.stage_widths = [stage[-1].out_channels for stage in stages]
        if self.with_hidden:
            self.stage_widths[-1] = head_width or self.stage_widths[-1] + k
        self.finish()

    def add_cells(self) -> None:
        """Build the cells that blocks share: one for each stage."""
        cells = (self.cell_type(self.hidden_channels) for _ in range(self.num_stages))
        self.recurrent_convs = nn.ModuleList(cells)

    def cell_of(self, stage: int) -> nn.Module:
        """Return the cell that the blocks of ``stage`` share."""
        return self.recurrent_convs[stage]

    def head(self, x: Tensor, hidden: Tensor | None) -> Tensor:
        """Return what the classifier pools, from the last output and the activated state."""
        return x if hidden is None else torch.cat([x, hidden], 1)

    def _layers(self, stage: int, index: int) -> Update:
        if self.shared:
            return Update(self.conv_outs[stage], self.stage_bns[stage][index], self.cell_of(stage))
        block = self.stages[stage][index]
        return Update(block.conv_out, block.bn_rla, block.recurrent_conv)

    def updates(self, stages: Iterable[int]) -> list[Update]:
        """Return the layers of each update in ``stages``, in order."""
        places = [(stage, index) for stage in stages for index in range(len(self.stages[stage]))]
        return [self._layers(*place) for place in places if self.hidden_channels]

    def stem_parts(self) -> Iterable[nn.Module]:
        """Return the modules of the stem."""
        return [self.stem]

    def parts(self, stage: int) -> Iterable[nn.Module]:
        if stage < 0:
            return self.stem_parts()
        recurrent = {layer for update in self.updates([stage]) for layer in update}
        return [p for block in self.stages[stage] for p in block.children() if p not in recurrent]

    def freezes_recurrence(self) -> bool:
        """Tell whether a frozen stage's recurrent layers are frozen with it."""
        return True

    def frozen_parts(self) -> list[nn.Module]:
        read = self.updates(range(self.out_indices[-1] + 1))[: None if self.with_hidden else -1]
        learning = {layer for update in read for layer in update}
        if self.freezes_recurrence():
            learning.difference_update(*self.updates(range(self.frozen_stages)))
        recurrent = {layer for update in self.updates(range(self.num_stages)) for layer in update}
        return [*super().frozen_parts(), *(recurrent - learning)]

    def load_pretrained(self, checkpoint: Checkpoint) -> None:
        """Load a classifier's or a detector's weights. The latter leave the head as it is."""
        own = self.state_dict()
        state = backbone_state(checkpoint, own)
        fresh = [key for key in own if key.startswith(self.head_keys) and key not in state]
        load_state(self, state, checkpoint.source, fresh)

    def _step(self, at: Position, update: bool, x: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Run one block and the update after it. Return its output, followed by the state."""
        block = self.stages[at[0]][at[1]]
        hidden = state[0] if state and self.side_channels else None
        if hidden is not None and at[0] < self.frozen_stages:
            # A frozen block passes no gradient to the state: either both are frozen, or after a
            # warm start its weights on the state are zero.
            hidden = hidden.detach()
        if self.tap == "output":
            x = tapped = block(x, hidden)
        else:
            branch, shortcut = block.paths(x, hidden)
            x, tapped = block.merge(branch, shortcut), branch if self.tap == "branch" else shortcut
        if not update:
            return (x,)
        if block.stride > 1:
            state = tuple(shrink(part, block.stride) for part in state)
        projection, norm, cell = self._layers(*at)
        advance = getattr(self.cell_type, "advance", operator.call)
        return x, *advance(cell, projection(tapped), norm, state)

    def _activated(self, state: State) -> Tensor | None:
        if not state or self.cell_type.bounded:
            return state[0] if state else None
        return HEAD_ACTIVATIONS[self.head_activation](self.bn2(state[0]))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        last = self.out_indices[-1]
        unread = None if self.with_hidden else (last, len(self.stages[last]) - 1)
        x, outputs = self.stem(images), []
        state: list[Tensor] = []
        for stage in range(last + 1):
            for index in range(len(self.stages[stage])):
                update = self.hidden_channels > 0 and (stage, index) != unread
                x, *state = self.run_block(partial(self._step, (stage, index), update), x, *state)
            if stage in self.out_indices:
                outputs.append(x)
        if self.with_hidden:
            outputs[-1] = self.head(x, self._activated(tuple(state)))
        return tuple(outputs)
