"""The layers that both modules are made of. Channels are always the last dimension."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SMALL = 0.01  # The authors' standard deviation wherever they do not follow He.
_LENGTH = 8  # Of the rows that a bounded attention reads.


def _initialised(layer: Any, std: float | None) -> Any:
    nn.init.normal_(layer.weight, std=(2 / layer.weight[0].numel()) ** 0.5 if std is None else std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def dense(inputs: int, outputs: int, bias: bool = True, std: float | None = None) -> nn.Linear:
    """Build a linear layer whose weights start normal with `std`, or else by He's fan-in rule."""
    return _initialised(nn.Linear(inputs, outputs, bias), std)


def conv(inputs: int, outputs: int, bias: bool = True, std: float | None = None) -> nn.Conv2d:
    """Build a 3×3 convolution, with the arguments of `dense`."""
    return _initialised(nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias), std)


def run(layer: nn.Module, x: Tensor) -> Tensor:
    """Map (R, I) `x` by a linear layer, or (N, H, W, I) `x` by a convolution."""
    return layer(x) if x.ndim == 2 else layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Fusion(nn.Module):
    """Joins what a region looks like with the latest logits, as the input of a memory."""

    def __init__(
        self,
        layer: Callable[..., nn.Module],
        features: int,
        logits: int,
        channels: int,
        std: float | None,
    ) -> None:
        super().__init__()
        self.features = dense(features, channels, std=std)
        self.logits = dense(logits, channels, bias=False, std=SMALL)
        self.mix = layer(channels, channels)

    def forward(self, seen: Tensor, logits: Tensor) -> Tensor:
        """Fuse (R, ..., D) `seen`, which `features` gives once for all rounds, with (R, Z)."""
        said = self.logits(logits)[:, *[None] * (seen.ndim - 2)]
        return run(self.mix, (seen + said).relu_()).relu()


class GatedChange(nn.Module):
    """The authors' GRU, whose gates have one channel and whose candidate is a ReLU."""

    def __init__(self, layer: Callable[..., nn.Module], channels: int, std: float | None) -> None:
        super().__init__()
        self.from_input = layer(channels, channels + 2, std=std)  # Candidate, reset, update.
        self.gates = layer(channels, 2, bias=False, std=SMALL)
        self.candidate = layer(channels, channels, bias=False, std=SMALL)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        """Return what to add to the `state`. Both are (R, ..., D)."""
        candidate, gates = run(self.from_input, x).split([state.shape[-1], 2], dim=-1)
        reset, update = (gates + run(self.gates, state)).sigmoid().chunk(2, dim=-1)
        return update * ((candidate + run(self.candidate, reset * state)).relu_() - state)


def attention_layer(inputs: int) -> nn.Linear:
    """Build the layer that maps (R, I) to (R, 1) attention logits."""
    return dense(inputs, 1, bias=False, std=SMALL)


def direction(x: Tensor) -> Tensor:
    """Scale the rows of (..., I) `x` to one length, as the input of a bounded attention.

    Unbounded, a module's features can grow before it is of use. The softmax then saturates on the
    baseline, and no gradient brings the module back.
    """
    return _LENGTH * F.normalize(x, dim=-1, eps=1e-3)


class Readout(nn.Module):
    """Two hidden layers, then logits and an attention logit.

    Args:
        own_width: If above 0, the second layer also sees each region's vector of that width, and
            the logits start at zero, to be added to the baseline's.
        bounded: Whether the attention reads only the `direction` of its input.
    """

    def __init__(self, inputs: int, width: int, logits: int, own_width: int, bounded: bool) -> None:
        super().__init__()
        self.own_width, self.bounded = own_width, bounded
        self.first = dense(inputs, width)
        self.second = dense(width + own_width, width)
        self.logits = dense(width, logits, std=0 if own_width else SMALL)
        self.attention = attention_layer(width)

    def forward(self, x: Tensor, vectors: Tensor) -> Tensor:
        """Map (R, ...) to the (R, width) input of `logits` and `attend`."""
        hidden = self.first(x.flatten(1)).relu()
        if self.own_width:
            hidden = torch.cat([hidden, vectors], dim=1)
        return self.second(hidden).relu()

    def attend(self, hidden: Tensor) -> Tensor:
        """Map (..., width) `hidden` to (..., 1) attention logits."""
        return self.attention(direction(hidden) if self.bounded else hidden)
