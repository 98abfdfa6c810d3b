"""VGG without batch norm (arXiv 1409.1556), with torchvision's keys, which mmpretrain's lacks."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from mmvisreason.models.backbones.base import Backbone
from mmvisreason.registry import MODELS

_STAGE_CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


@MODELS.register_module()
class VGG(Backbone):
    """The convolutions, without the last pooling. Further arguments are those of ``Backbone``.

    The stem is the group at full resolution. The four stages each begin with a pooling, and have
    strides from 2 to 16 and 2, 4, 8 and 8 times ``base_channels``.
    """

    def __init__(self, depth: int = 16, base_channels: int = 64, **kwargs: Any) -> None:
        super().__init__(4, **kwargs)
        self.require_choice("depth", depth, _STAGE_CONVOLUTIONS)
        layers: list[nn.Module] = []
        self._starts, channels = [0], 3
        for group, count in enumerate(_STAGE_CONVOLUTIONS[depth]):
            width = base_channels * min(2**group, 8)
            layers += [nn.MaxPool2d(2)] if group else []
            for _ in range(count):
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
                channels = width
            self._starts.append(len(layers))
        self.features = nn.Sequential(*layers)
        self.stage_widths = [base_channels * factor for factor in (2, 4, 8, 8)]
        self.finish()

    def parts(self, stage: int) -> Iterable[nn.Module]:
        return list(self.features)[self._starts[stage + 1] : self._starts[stage + 2]]

    def _run_layers(self, stage: int, x: Tensor) -> Tensor:
        for layer in self.parts(stage):
            x = layer(x)
        return x

    def stem(self, images: Tensor) -> Tensor:
        """Map (N, 3, H, W) to (N, base_channels, H, W)."""
        return self._run_layers(-1, images)

    def run_stage(self, stage: int, x: Tensor) -> Tensor:
        """Run the stage as one block, since its ReLUs work in place."""
        return self.run_block(self._run_layers, stage, x)
