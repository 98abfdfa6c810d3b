"""RLA in Xception (arXiv 1610.02357). The authors released no code: the layout is ours."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from mmvisreason.models.backbones.layers import join, make_conv
from mmvisreason.models.backbones.rla.recurrence import RLA, HostBlock
from mmvisreason.registry import MODELS


def _separable(widths: Sequence[int], make_norm: Callable[[int], nn.Module]) -> nn.Sequential:
    """Chain normalised separable convolutions through ``widths``, with ReLUs between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
        pointwise = nn.Conv2d(inputs, outputs, 1, bias=False)
        layers += [nn.ReLU(inplace=True), depthwise, pointwise, make_norm(outputs)]
    return nn.Sequential(*layers[1:])


class XceptionBlock(HostBlock):
    """Units through ``widths``, the input's first. The state joins after the first ReLU."""

    def __init__(
        self, widths: Sequence[int], side: int, stride: int, make_norm: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        self.stride, self.out_channels = stride, widths[-1]
        self.side_channels = side
        self.units = _separable([widths[0] + side, *widths[1:]], make_norm)
        self.shortcut: Any = nn.Sequential()
        if stride > 1:
            self.units.append(nn.MaxPool2d(3, stride, 1))
            projection = make_conv(widths[0], widths[-1], 1, stride)
            self.shortcut = nn.Sequential(projection, make_norm(widths[-1]))

    def paths(self, x: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor]:
        return self.units(join(x.relu(), hidden, self.side_channels)), self.shortcut(x)


@MODELS.register_module()
class RLAXception(RLA):
    """Four stages, each of which halves the map. Also takes ``RLA``'s arguments.

    With ``with_hidden``, the last output has 2048 + k channels.

    Args:
        stem_stride: 2, or 1 for 32×32 images.
        widen_factor: Scales every width but the state's.
    """

    head_keys = ("bn2.", "last_convs.")

    def __init__(self, stem_stride: int = 2, widen_factor: float = 1.0, **kwargs: Any) -> None:
        super().__init__(num_stages=4, **kwargs)
        first, stem, c0, c1, c2, c3, *last = (
            round(width * widen_factor) for width in (32, 64, 128, 256, 728, 1024, 1536, 2048)
        )
        self.stem = nn.Sequential()
        for inputs, outputs, stride in ((3, first, stem_stride), (first, stem, 1)):
            conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.stem.extend([conv, self.make_norm(outputs), nn.ReLU(inplace=True)])
        stages = [
            nn.ModuleList([XceptionBlock(widths, self.side_channels, 2, self.make_norm)])
            for widths in ((stem, c0, c0), (c0, c1, c1), (c1, c2, c2), (c2, c2, c3))
        ]
        stages[2].extend(
            XceptionBlock([c2] * 4, self.side_channels, 1, self.make_norm) for _ in range(8)
        )
        if self.with_hidden:
            self.last_convs = _separable([c3, *last], self.make_norm)
        self.attach(stages, last[-1] + self.hidden_channels)

    def head(self, x: Tensor, hidden: Tensor | None) -> Tensor:
        return super().head(self.last_convs(x).relu_(), hidden)
