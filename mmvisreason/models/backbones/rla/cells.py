"""The rules that update the hidden state.

A cell is called with the block's projected tap Gz, (N, k, H, W), the block's own norm, and the
state so far. It returns the new state, whose first tensor is the h that the blocks read.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

State = tuple[Tensor, ...]  # Empty while it is still zero.


class PreActivation(nn.Conv2d):
    """The paper's cell: h ← R(tanh(BN(h + Gz))), where R is this 3×3 convolution."""

    bounded = False  # Whether h leaves through a tanh, so that a classifier takes it as it is.

    def __init__(self, channels: int, groups: int = 1) -> None:
        super().__init__(channels, channels, 3, padding=1, groups=groups, bias=False)

    def forward(self, projected: Tensor, norm: nn.Module, state: State) -> State:  # type: ignore[override]
        return (self.update(projected, norm, state[0] if state else None, super().forward),)

    @staticmethod
    def update(gz: Tensor, norm: nn.Module, h: Tensor | None, conv: Callable) -> Tensor:
        """Return the next h. None stands for zeros."""
        return conv(norm(gz if h is None else gz + h).tanh())


class AddLast(PreActivation):
    """h ← R(tanh(BN(h))) + Gz."""

    @staticmethod
    def update(gz: Tensor, norm: nn.Module, h: Tensor | None, conv: Callable) -> Tensor:
        return conv(norm(torch.zeros_like(gz) if h is None else h).tanh()) + gz


class PostActivation(PreActivation):
    """h ← tanh(BN(R(h + Gz)))."""

    bounded = True

    @staticmethod
    def update(gz: Tensor, norm: nn.Module, h: Tensor | None, conv: Callable) -> Tensor:
        return norm(conv(gz if h is None else gz + h)).tanh()


class ConvGRU(nn.Module):
    """A GRU on tanh(BN(Gz)), with 3×3 convolutions and a layer norm before each gate."""

    bounded = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate_conv = nn.Conv2d(2 * channels, 2 * channels, 3, padding=1)
        self.reset_gate_norm = nn.GroupNorm(1, channels, eps=1e-6)
        self.update_gate_norm = nn.GroupNorm(1, channels, eps=1e-6)
        self.output_conv = nn.Conv2d(2 * channels, channels, 3, padding=1)
        self.output_norm = nn.GroupNorm(1, channels, eps=1e-6)

    def forward(self, projected: Tensor, norm: nn.Module, state: State) -> State:
        a = norm(projected).tanh()
        (h,) = state or (torch.zeros_like(a),)
        reset, keep = self.gate_conv(torch.cat([a, h], 1)).chunk(2, 1)
        reset, keep = self.reset_gate_norm(reset).sigmoid(), self.update_gate_norm(keep).sigmoid()
        new = self.output_norm(self.output_conv(torch.cat([a, reset * h], 1))).tanh()
        return (torch.addcmul(new, keep, h - new),)


class ConvLSTM(nn.Module):
    """An LSTM on tanh(BN(Gz)), with one 3×3 convolution. Its state is (h, c)."""

    bounded = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2 * channels, 4 * channels, 3, padding=1, bias=False)

    def forward(self, projected: Tensor, norm: nn.Module, state: State) -> State:
        a = norm(projected).tanh()
        h, c = state or (torch.zeros_like(a),) * 2
        write, keep, show, new = self.conv(torch.cat([a, h], 1)).chunk(4, 1)
        c = keep.sigmoid() * c + write.sigmoid() * new.tanh()
        return show.sigmoid() * c.tanh(), c


CELLS: dict[str, Any] = {
    "pre_activation": PreActivation,
    "add_last": AddLast,
    "post_activation": PostActivation,
    "gru": ConvGRU,
    "lstm": ConvLSTM,
}
