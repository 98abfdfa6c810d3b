"""The tree's three kinds of part. Each reads an (N, D, H, W) map."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvisreason.models.backbones.attention import SE

REDUCTION = 16  # Of the hidden layers in the context block and the channel attention.
POOLINGS: dict[str, Callable[..., Tensor]] = {"max": torch.amax, "mean": torch.mean}
_ASPP_DILATIONS = (1, 6, 12, 18)


class RootedLinear(nn.Linear):
    """Signed square root, L2 normalisation to the length ``scale``, and a linear layer: float32."""

    def __init__(self, in_features: int, out_features: int, scale: float) -> None:
        super().__init__(in_features, out_features)
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            x = x.to(self.weight.dtype)
            x = x * (x.abs() + 1e-6).rsqrt()  # The root itself has an infinite slope at 0.
            return super().forward(F.normalize(x, dim=1) * self.scale)


class Router(nn.Module):
    """Give the (N,) logit of turning right, from a global context block (arXiv 1904.11492).

    The 1×1 convolution before the block commutes with both of its poolings, so it is applied to
    two vectors an image and never to the map.
    """

    def __init__(self, channels: int, scale: float) -> None:
        super().__init__()
        hidden = channels // REDUCTION
        self.project = nn.Linear(channels, channels)
        self.key = nn.Linear(channels, 1, bias=False)
        self.squeeze = nn.Sequential(nn.Linear(channels, hidden), nn.LayerNorm(hidden), nn.ReLU())
        self.expand = nn.Linear(hidden, channels)
        self.decide = RootedLinear(channels, 1, scale)

    def forward(self, x: Tensor) -> Tensor:
        positions = x.flatten(2).mT
        attention = F.linear(positions, self.key.weight @ self.project.weight).softmax(1)
        context = self.project((attention.mT @ positions).squeeze(1))
        pooled = self.project(positions.mean(1)) + self.expand(self.squeeze(context))
        return self.decide(pooled).squeeze(1)


class Transformer(nn.Module):
    """A 3×3 convolution, or a pyramid of dilated ones, and channel attention. Keeps the shape."""

    folds = (("conv", "norm"),)

    def __init__(self, channels: int, aspp: bool, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.pyramid = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=rate, dilation=rate, bias=False)
            for rate in (_ASPP_DILATIONS if aspp else ())
        )
        self.conv = (
            nn.Conv2d(len(self.pyramid) * channels, channels, 1, bias=False)
            if aspp
            else nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        )
        self.norm = nn.BatchNorm2d(channels)
        self.attention = SE(channels, REDUCTION)

    def forward(self, x: Tensor) -> Tensor:
        y = torch.cat([conv(x) for conv in self.pyramid], 1) if self.pyramid else x
        y = self.attention(self.norm(self.conv(y)).relu_())
        return x + y if self.residual else y


class Leaf(nn.Module):
    """Give (N, classes) log-probabilities."""

    class_layers = ("fc_cls",)

    def __init__(self, channels: int, classes: int, pooling: str, scale: float) -> None:
        super().__init__()
        self.pooling = pooling
        self.norm = nn.BatchNorm2d(channels)
        self.conv = nn.Conv2d(channels, channels, 1)
        self.fc_cls = RootedLinear(channels, classes, scale)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        if self.pooling == "mean":  # It commutes with the convolution.
            x = x.mean((2, 3), keepdim=True)
        return self.fc_cls(POOLINGS[self.pooling](self.conv(x), (2, 3))).log_softmax(1)

    def evidence(self, x: Tensor, labels: Tensor) -> Tensor:
        """Return the (N, H, W) class activation maps (arXiv 1512.04150) of the (N,) ``labels``."""
        weights = (self.fc_cls.weight - self.fc_cls.weight.mean(0))[labels]
        return torch.einsum("nd,ndhw->nhw", weights, self.conv(self.norm(x))).float().relu()
