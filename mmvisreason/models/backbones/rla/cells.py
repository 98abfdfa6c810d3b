"""The rules that update the hidden state.

A row of ``CELLS`` builds a cell from the state's channels k. The cell is called with the block's
projected tap Gz, (N, k, H, W), the block's own norm, and the state so far. It returns the new
state, whose first tensor is the h that the blocks read. The row's ``bounded`` tells whether h
leaves through a tanh, so that a classifier takes it as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

State = tuple[Tensor, ...]  # Empty while it is still zero.


@dataclass(frozen=True)
class ConvRule:
    """A row whose cell is an ordinary 3×3 convolution R, which ``advance`` uses by the ``rule``.

    The rule maps Gz, the norm, h and R to the next h. None stands for an h of zeros.
    """

    rule: Callable[[Tensor, nn.Module, Tensor | None, nn.Module], Tensor]
    bounded: bool = False

    def __call__(self, channels: int, groups: int = 1) -> nn.Conv2d:
        return nn.Conv2d(channels, channels, 3, padding=1, groups=groups, bias=False)

    def advance(self, conv: nn.Module, projected: Tensor, norm: nn.Module, state: State) -> State:
        """Return the new state."""
        return (self.rule(projected, norm, state[0] if state else None, conv),)


def _pre_activation(gz: Tensor, norm: nn.Module, h: Tensor | None, conv: nn.Module) -> Tensor:
    """The paper's rule: h ← R(tanh(BN(h + Gz)))."""
    return conv(norm(gz if h is None else gz + h).tanh())


def _add_last(gz: Tensor, norm: nn.Module, h: Tensor | None, conv: nn.Module) -> Tensor:
    """h ← R(tanh(BN(h))) + Gz."""
    return conv(norm(torch.zeros_like(gz) if h is None else h).tanh()) + gz


def _post_activation(gz: Tensor, norm: nn.Module, h: Tensor | None, conv: nn.Module) -> Tensor:
    """h ← tanh(BN(R(h + Gz)))."""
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
    "pre_activation": ConvRule(_pre_activation),
    "add_last": ConvRule(_add_last),
    "post_activation": ConvRule(_post_activation, bounded=True),
    "gru": ConvGRU,
    "lstm": ConvLSTM,
}
