"""The layers that both modules are made of. Channels are always the last dimension."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.ops.linear import linear
from mmvisreason.ops.winograd import conv3x3

SMALL = 0.01  # The authors' standard deviation wherever they do not follow He.
_LENGTH = 8  # Of the rows that a bounded attention reads.


def _initialise(layer: Any, std: float | None) -> None:
    nn.init.normal_(layer.weight, std=(2 / layer.weight[0].numel()) ** 0.5 if std is None else std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


class Dense(nn.Linear):
    """Maps (..., I) to (..., O). Weights start normal with `std`, or else by He's fan-in rule."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, std: float | None = None):
        self.std = std
        super().__init__(inputs, outputs, bias)

    def reset_parameters(self) -> None:
        _initialise(self, self.std)

    def forward(self, x: Tensor) -> Tensor:
        rows = linear(x.reshape(-1, self.in_features), self.weight, self.bias)
        return rows.reshape(*x.shape[:-1], self.out_features)


class Conv(nn.Conv2d):
    """A 3×3 convolution from (N, H, W, I) to (N, H, W, O), with the arguments of `Dense`."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, std: float | None = None):
        self.std = std
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def reset_parameters(self) -> None:
        _initialise(self, self.std)

    def forward(self, x: Tensor) -> Tensor:
        return conv3x3(x.permute(0, 3, 1, 2), self.weight, self.bias).permute(0, 2, 3, 1)


class Fusion(nn.Module):
    """Joins what a region looks like with the latest logits, as the input of a memory."""

    def __init__(
        self,
        layer: type[Dense | Conv],
        features: int,
        logits: int,
        channels: int,
        std: float | None,
    ) -> None:
        super().__init__()
        self.features = Dense(features, channels, std=std)
        self.logits = Dense(logits, channels, bias=False, std=SMALL)
        self.mix = layer(channels, channels)

    def forward(self, seen: Tensor, logits: Tensor) -> Tensor:
        """Fuse (R, ..., D) `seen`, which `features` gives once for all rounds, with (R, Z)."""
        said = self.logits(logits)[:, *[None] * (seen.ndim - 2)]
        return self.mix((seen + said).relu_()).relu()


class GatedChange(nn.Module):
    """The authors' GRU, whose gates have one channel and whose candidate is a ReLU."""

    def __init__(self, layer: type[Dense | Conv], channels: int, std: float | None) -> None:
        super().__init__()
        self.from_input = layer(channels, channels + 2, std=std)  # Candidate, reset, update.
        self.gates = layer(channels, 2, bias=False, std=SMALL)
        self.candidate = layer(channels, channels, bias=False, std=SMALL)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        """Return what to add to the `state`. Both are (R, ..., D)."""
        candidate, gates = self.from_input(x).split([state.shape[-1], 2], dim=-1)
        reset, update = (gates + self.gates(state)).sigmoid().chunk(2, dim=-1)
        return update * ((candidate + self.candidate(reset * state)).relu_() - state)


class Attention(Dense):
    """Maps (R, I) to (R, 1) attention logits, from each row's direction alone if `bounded`.

    Unbounded, a module's features can grow before it is of use. The softmax then saturates on the
    baseline, and no gradient brings the module back.
    """

    def __init__(self, inputs: int, bounded: bool) -> None:
        super().__init__(inputs, 1, bias=False, std=SMALL)
        self.bounded = bounded

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(_LENGTH * F.normalize(x, eps=1e-3) if self.bounded else x)


class Readout(nn.Module):
    """Two hidden layers, then logits and an attention logit.

    Args:
        own_width: If above 0, the second layer also sees each region's vector of that width, and
            the logits start at zero, to be added to the baseline's.
        bounded: See `Attention`.
    """

    def __init__(self, inputs: int, width: int, logits: int, own_width: int, bounded: bool) -> None:
        super().__init__()
        self.own_width = own_width
        self.first = Dense(inputs, width)
        self.second = Dense(width + own_width, width)
        self.logits = Dense(width, logits, std=0 if own_width else SMALL)
        self.attention = Attention(width, bounded)

    def forward(self, x: Tensor, vectors: Tensor) -> Tensor:
        """Map (R, ...) to the (R, width) input of `logits` and `attention`."""
        hidden = self.first(x.flatten(1)).relu()
        if self.own_width:
            hidden = torch.cat([hidden, vectors], dim=1)
        return self.second(hidden).relu()
