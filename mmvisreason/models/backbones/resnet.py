"""Bottleneck ResNets (arXiv 1512.03385), with torchvision's keys."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mmvisreason.models.backbones.attention import ECA, SE
from mmvisreason.models.backbones.base import Backbone
from mmvisreason.models.backbones.layers import join, make_conv
from mmvisreason.registry import MODELS

STAGE_BLOCKS = {14: (1, 1, 1, 1), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
ECA_KERNELS = (5, 5, 5, 7)


class Bottleneck(nn.Module):
    """A residual block. ``conv1`` reads ``side_channels`` more than the shortcut does."""

    folds: Sequence[tuple[str, str]] = (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"))

    def __init__(
        self,
        in_channels: int,
        width: int,
        out_channels: int,
        make_norm: Callable[[int], nn.Module],
        *,
        stride: int,
        dilation: int,
        groups: int,
        side_channels: int,
        se: bool,
        eca_kernel: int | None,
    ) -> None:
        super().__init__()
        self.stride = stride
        self.out_channels, self.side_channels = out_channels, side_channels
        self.conv1 = nn.Conv2d(in_channels + side_channels, width, 1, bias=False)
        self.bn1 = make_norm(width)
        self.conv2 = nn.Conv2d(width, width, 3, stride, dilation, dilation, groups, bias=False)
        self.bn2 = make_norm(width)
        self.conv3 = nn.Conv2d(width, out_channels, 1, bias=False)
        self.bn3 = make_norm(out_channels)
        self.se = SE(out_channels) if se else None
        self.eca = ECA(eca_kernel) if eca_kernel else None
        self.downsample: Any = None
        if stride != 1 or in_channels != out_channels:
            projection = make_conv(in_channels, out_channels, 1, stride)
            self.downsample = nn.Sequential(projection, make_norm(out_channels))

    @property
    def gates(self) -> list[SE | ECA]:
        """The attention layers on the branch, in order."""
        return [gate for gate in (self.se, self.eca) if gate is not None]

    def paths(self, x: Tensor, side: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the branch, and ``x`` in its shape. None stands for a ``side`` of zeros."""
        y = self.bn1(self.conv1(join(x, side, self.side_channels))).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        y = self.bn3(self.conv3(y))
        for gate in self.gates:
            y = gate(y)
        return y, x if self.downsample is None else self.downsample(x)

    def forward(self, x: Tensor, side: Tensor | None = None) -> Tensor:
        branch, shortcut = self.paths(x, side)
        return (branch + shortcut).relu_()


class BottleneckNet(Backbone):
    """The stem and blocks of a ResNet. Further arguments are those of ``Backbone``.

    Args:
        depth: 50, 101 or 152; 14 has one block a stage.
        base_channels: The stem's width. Stage s returns 4 × 2^s times that.
        groups, width_per_group: 32 and 4 give ResNeXt 32×4d.
        strides, dilations: By stage. As in torchvision, a stage's first block keeps the
            dilation of the stage before.
        eca, se: Add that attention to each branch.
        style: Only ``'pytorch'``: the 3×3 convolution carries the stride.
        extra_width: Added to each block's inner width, and four times to its output. 8 gives
            the RLA paper's control, which is as wide as RLA-ResNet and has no recurrence.
    """

    block_type = Bottleneck
    folds = (("conv1", "bn1"),)

    def __init__(
        self,
        depth: int = 50,
        num_stages: int = 4,
        base_channels: int = 64,
        groups: int = 1,
        width_per_group: int = 64,
        strides: Sequence[int] = (1, 2, 2, 2),
        dilations: Sequence[int] = (1, 1, 1, 1),
        eca: bool = False,
        se: bool = False,
        style: str = "pytorch",
        extra_width: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_stages, **kwargs)
        self.require_choice("depth", depth, STAGE_BLOCKS)
        self.require(style == "pytorch", f"style={style!r} is not implemented; use 'pytorch'")
        self.require(
            1 <= num_stages <= min(4, len(strides), len(dilations)),
            f"num_stages={num_stages} must be at most 4, with a stride and a dilation for each",
        )
        self.stage_blocks = STAGE_BLOCKS[depth][:num_stages]
        self.base_channels, self.extra_width = base_channels, extra_width
        self.groups, self.width_per_group = groups, width_per_group
        self.strides, self.dilations = strides, dilations
        self.with_eca, self.with_se = eca, se
        self.stage_widths = [4 * (base_channels * 2**s + extra_width) for s in range(num_stages)]
        self.conv1 = nn.Conv2d(3, base_channels, 7, 2, 3, bias=False)
        self.bn1 = self.make_norm(base_channels)

    def make_stage(self, stage: int, side_channels: int = 0) -> nn.Sequential:
        """Build the blocks of ``stage``."""
        before, planes = (
            self.base_channels * 2**s // 2 + self.extra_width for s in (stage, stage + 1)
        )
        first_channels = 4 * before if stage else self.base_channels
        blocks = [
            self.block_type(
                4 * planes if index else first_channels,
                planes * self.width_per_group // 64 * self.groups,
                4 * planes,
                self.make_norm,
                stride=1 if index else self.strides[stage],
                dilation=self.dilations[stage if index else max(stage - 1, 0)],
                groups=self.groups,
                side_channels=side_channels,
                se=self.with_se,
                eca_kernel=ECA_KERNELS[stage] if self.with_eca else None,
            )
            for index in range(self.stage_blocks[stage])
        ]
        return nn.Sequential(*blocks)

    def reset_parameters(self) -> None:
        """Also start each block as its shortcut."""
        super().reset_parameters()
        for module in self.modules():
            if isinstance(module, Bottleneck):
                nn.init.zeros_(module.bn3.get_parameter("weight"))

    def stem(self, images: Tensor) -> Tensor:
        """Map (N, 3, H, W) to (N, base_channels, ⌈H/4⌉, ⌈W/4⌉)."""
        # ReLU commutes with the maximum, and has a quarter of the work after it.
        return F.max_pool2d(self.bn1(self.conv1(images)), 3, 2, 1).relu_()


@MODELS.register_module()
class ResNet(BottleneckNet):
    """The plain baseline. Its checkpoints are interchangeable with those of mmdet's ``ResNet``."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for stage in range(self.num_stages):
            self.add_module(f"layer{stage + 1}", self.make_stage(stage))
        self.finish()

    def parts(self, stage: int) -> Iterable[nn.Module]:
        return [self.conv1, self.bn1] if stage < 0 else getattr(self, f"layer{stage + 1}")
