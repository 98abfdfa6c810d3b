"""DenseNet-BC whose layers share their weights on earlier layers: the RLA paper's motivation.

It has no hidden state. The authors released no code: the layout is ours.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvisreason.models.backbones.base import Backbone
from mmvisreason.registry import MODELS

SHARING = ("lag", "ordinal", None)


class DenseBlock(nn.Module):
    """Map (N, C, H, W) to (N, C + layers × growth, H, W)."""

    def __init__(
        self,
        channels: int,
        layers: int,
        growth: int,
        sharing: str | None,
        make_norm: Callable[[int], nn.Module],
    ) -> None:
        super().__init__()
        self.channels, self.sharing, width = channels, sharing, 4 * growth
        seen = [channels + growth * index for index in range(layers)]
        self.norms = nn.ModuleList(map(make_norm, seen))
        self.reductions: Any = nn.ModuleList(
            nn.Conv2d(channels if sharing else inputs, width, 1, bias=False) for inputs in seen
        )
        self.growths = nn.ModuleList(
            nn.Sequential(
                make_norm(width),
                nn.ReLU(inplace=True),
                nn.Conv2d(width, growth, 3, padding=1, bias=False),
            )
            for _ in seen
        )
        if sharing:  # V₁, V₂, … along the second axis, drawn like a 1×1 convolution's weight.
            self.shared = nn.Parameter(torch.randn(width, layers - 1, growth) * (2 / width) ** 0.5)

    def _reduce(self, index: int, x: Tensor) -> Tensor:
        """Apply layer ``index``'s own weights and, on earlier layers' outputs, the shared ones."""
        own = self.reductions[index]
        if not (self.sharing and index):
            return own(x)
        earlier = self.shared[:, :index]
        earlier = (earlier.flip(1) if self.sharing == "lag" else earlier).flatten(1)
        return own(x[:, : self.channels]) + F.conv2d(
            x[:, self.channels :], earlier[..., None, None]
        )

    def forward(self, x: Tensor) -> Tensor:
        for index, (norm, grow) in enumerate(zip(self.norms, self.growths, strict=True)):
            x = torch.cat([x, grow(self._reduce(index, norm(x).relu_()))], 1)
        return x


@MODELS.register_module()
class SharedDenseNet(Backbone):
    """Three dense blocks for 32×32 images, each returned after a norm and a ReLU.

    Also takes ``Backbone``'s arguments.

    Args:
        sharing: The weight on an earlier layer depends on its distance (``'lag'``) or on its
            place (``'ordinal'``). None gives the plain DenseNet.
        layers: In each block. 16 gives DenseNet-BC-100.
        growth: The channels that each layer adds.
    """

    def __init__(
        self, sharing: str | None = "lag", layers: int = 16, growth: int = 12, **kwargs: Any
    ) -> None:
        super().__init__(3, **kwargs)
        self.require_choice("sharing", sharing, SHARING)
        channels, self.stage_widths = 2 * growth, []
        self.stem = nn.Conv2d(3, channels, 3, padding=1, bias=False)
        for stage in range(self.num_stages):
            parts = nn.Sequential()
            if stage:
                halve = nn.Conv2d(channels, channels // 2, 1, bias=False)
                parts.append(nn.Sequential(halve, nn.AvgPool2d(2)))
                channels //= 2
            parts.append(DenseBlock(channels, layers, growth, sharing, self.make_norm))
            channels += layers * growth
            parts.append(nn.Sequential(self.make_norm(channels), nn.ReLU(inplace=True)))
            self.add_module(f"stage{stage}", parts)
            self.stage_widths.append(channels)
        self.finish()
