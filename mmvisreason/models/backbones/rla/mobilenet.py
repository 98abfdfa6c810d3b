"""RLA-MobileNetV2, with the keys and the function of fangyanwen1106/RLANet."""

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor, nn

from mmvisreason.models.backbones.attention import ECA
from mmvisreason.models.backbones.layers import join
from mmvisreason.models.backbones.rla.cells import ConvRule
from mmvisreason.models.backbones.rla.recurrence import RLA, HostBlock
from mmvisreason.registry import MODELS

# Expansion, channels, blocks, stride, ECA kernel, and the index of the stage's resolution.
STAGES = (
    (1, 16, 1, 1, 1, 0),
    (6, 24, 2, 2, 1, 1),
    (6, 32, 3, 2, 1, 2),
    (6, 64, 4, 2, 1, 3),
    (6, 96, 3, 1, 3, 3),
    (6, 160, 3, 2, 3, 4),
    (6, 320, 1, 1, 3, 4),
)
_RESOLUTIONS = STAGES[-1][-1] + 1


def _aligned(channels: float) -> int:
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest


def _conv_norm_relu6(conv: nn.Conv2d, make_norm: Callable[[int], nn.Module]) -> nn.Sequential:
    return nn.Sequential(conv, make_norm(conv.out_channels), nn.ReLU6(inplace=True))


class InvertedResidual(HostBlock):
    """The state joins after the expansion, ahead of the depthwise convolution."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        make_norm: Callable[[int], nn.Module],
        *,
        stride: int,
        expansion: int,
        side_channels: int,
        eca_kernel: int | None,
    ) -> None:
        super().__init__()
        self.stride, self.out_channels = stride, out_channels
        self.has_shortcut = stride == 1 and in_channels == out_channels
        expanded = in_channels * expansion
        self.side_channels, width = side_channels, expanded + side_channels
        self.conv1x1 = None
        if expansion > 1:
            expand = nn.Conv2d(in_channels, expanded, 1, bias=False)
            self.conv1x1 = _conv_norm_relu6(expand, make_norm)
        depthwise = nn.Conv2d(width, width, 3, stride, 1, groups=width, bias=False)
        self.conv: Any = nn.Sequential(
            _conv_norm_relu6(depthwise, make_norm),
            nn.Conv2d(width, out_channels, 1, bias=False),
            make_norm(out_channels),
            ECA(eca_kernel) if eca_kernel else nn.Identity(),
        )

    def paths(self, x: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor | None]:
        expanded = x if self.conv1x1 is None else self.conv1x1(x)
        branch = self.conv(join(expanded, hidden, self.side_channels))
        return branch, x if self.has_shortcut else None


@MODELS.register_module()
class RLAMobileNetV2(RLA):
    """Seven stages, of strides 2, 4, 8, 16, 16, 32, 32. Also takes ``RLA``'s arguments.

    With ``with_hidden``, the last output is (N, 1280, 1, 1): the classifier's pooled features,
    after its dropout.

    Args:
        widen_factor: Scales every width but the state's.
        eca: Add that attention to each branch.
        depthwise: The cell's convolution is depthwise, as in the published weights.
        tied: All resolutions use one cell, as in the published weights.
    """

    taps = ("output", "branch")
    head_keys = ("bn2.", "conv2.")

    def __init__(
        self,
        widen_factor: float = 1.0,
        eca: bool = False,
        depthwise: bool = True,
        tied: bool = True,
        head_activation: str = "relu6",
        **kwargs: Any,
    ) -> None:
        super().__init__(num_stages=len(STAGES), head_activation=head_activation, **kwargs)
        self.require(
            not depthwise or (self.shared and isinstance(self.cell_type, ConvRule)),
            "gated and unshared cells are dense; set depthwise=False",
        )
        self.depthwise, self.tied = depthwise, tied
        self.cells_key = "recurrent_dsconvs" if depthwise else "recurrent_convs"
        channels = _aligned(32 * widen_factor)
        self.conv1 = _conv_norm_relu6(nn.Conv2d(3, channels, 3, 2, 1, bias=False), self.make_norm)
        stages = []
        for expansion, width, count, stride, kernel, _ in STAGES:
            blocks = nn.ModuleList()
            for index in range(count):
                block = InvertedResidual(
                    channels,
                    _aligned(width * widen_factor),
                    self.make_norm,
                    stride=1 if index else stride,
                    expansion=expansion,
                    side_channels=self.side_channels,
                    eca_kernel=kernel if eca else None,
                )
                blocks.append(block)
                channels = block.out_channels
            stages.append(blocks)
        features = _aligned(1280 * max(widen_factor, 1))
        if self.with_hidden:
            mix = nn.Conv2d(channels + self.hidden_channels, features, 1, bias=False)
            self.conv2 = _conv_norm_relu6(mix, self.make_norm)
            self.dropout = nn.Dropout(0.2)
        self.attach(stages, features)

    def add_cells(self) -> None:
        """Build one cell for each resolution. The authors' files list a tied one as often."""
        k = self.hidden_channels
        cells = [
            self.cell_type(k, groups=k) if self.depthwise else self.cell_type(k)
            for _ in range(1 if self.tied else _RESOLUTIONS)
        ]
        self.add_module(self.cells_key, nn.ModuleList(cells * (_RESOLUTIONS // len(cells))))

    def cell_of(self, stage: int) -> nn.Module:
        return getattr(self, self.cells_key)[STAGES[stage][-1]]

    def stem_parts(self) -> Iterable[nn.Module]:
        return [self.conv1]

    def stem(self, images: Tensor) -> Tensor:
        """Map (N, 3, H, W) to (N, 32, ⌈H/2⌉, ⌈W/2⌉)."""
        return self.conv1(images)

    def head(self, x: Tensor, hidden: Tensor | None) -> Tensor:
        features = self.conv2(super().head(x, hidden))
        return self.dropout(features.mean((2, 3), keepdim=True))
