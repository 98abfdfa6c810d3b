"""RLA in the ResNets for 32×32 images. The authors released no code: the layouts are ours."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from mmvisreason.models.backbones.layers import join, make_conv
from mmvisreason.models.backbones.rla.recurrence import RLA, HostBlock
from mmvisreason.registry import MODELS

Norm = Callable[[int], nn.Module]


class _Block(HostBlock):
    """A block of inner ``width``, whose branch reads ``side`` more channels than its shortcut."""

    expansion: int
    convs: int

    def __init__(self, inputs: int, side: int, width: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.stride, self.out_channels = stride, width * self.expansion
        self.side_channels, self.joined_channels = side, inputs + side
        self.branch = nn.Sequential(*self.branch_layers(width, norm))
        self.shortcut: Any = nn.Sequential()
        if stride > 1 or inputs != self.out_channels:
            self.shortcut.append(make_conv(inputs, self.out_channels, 1, stride))
            if self.relu_after_sum:
                self.shortcut.append(norm(self.out_channels))

    def branch_layers(self, width: int, norm: Norm) -> list[nn.Module]:
        raise NotImplementedError

    def paths(self, x: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor]:
        return self.branch(join(x, hidden, self.side_channels)), self.shortcut(x)


class BasicBlock(_Block):
    """The block of ResNet-110 (arXiv 1512.03385)."""

    expansion, convs, relu_after_sum = 1, 2, True

    def branch_layers(self, width: int, norm: Norm) -> list[nn.Module]:
        first = make_conv(self.joined_channels, width, 3, self.stride)
        return [first, norm(width), nn.ReLU(inplace=True), make_conv(width, width, 3), norm(width)]


class PreActivationBottleneck(_Block):
    """The block of ResNet-164 (arXiv 1603.05027)."""

    expansion, convs = 4, 3

    def branch_layers(self, width: int, norm: Norm) -> list[nn.Module]:
        convs = [
            make_conv(self.joined_channels, width, 1),
            make_conv(width, width, 3, self.stride),
            make_conv(width, self.out_channels, 1),
        ]
        return [part for c in convs for part in (norm(c.in_channels), nn.ReLU(inplace=True), c)]


@MODELS.register_module()
class RLACifarResNet(RLA):
    """Three stages, of strides 1, 2, 4. Also takes ``RLA``'s arguments.

    Args:
        depth: 6n + 2, such as 110, or 9n + 2 with ``bottleneck``, such as 164.
        bottleneck: Use pre-activation bottlenecks, whose outputs are four times as wide.
        base_channels: The stem's width. Stage s has 2^s times that inside its blocks.
        hidden_channels: 4 by default, or 12 with ``bottleneck``.
    """

    head_keys = ("bn2.", "last_norm.")

    def __init__(
        self,
        depth: int = 110,
        bottleneck: bool = False,
        base_channels: int = 16,
        hidden_channels: int | None = None,
        **kwargs: Any,
    ) -> None:
        if hidden_channels is None:
            hidden_channels = 12 if bottleneck else 4
        super().__init__(hidden_channels, num_stages=3, **kwargs)
        block_type = PreActivationBottleneck if bottleneck else BasicBlock
        count, rest = divmod(depth - 2, 3 * block_type.convs)
        self.require(
            count > 0 and not rest,
            f"depth={depth} must be {3 * block_type.convs}n + 2 with bottleneck={bottleneck}",
        )
        channels = base_channels
        self.stem = nn.Sequential(make_conv(3, channels, 3))
        if not bottleneck:
            self.stem.extend([self.make_norm(channels), nn.ReLU(inplace=True)])
        stages = [nn.ModuleList() for _ in range(self.num_stages)]
        for stage, blocks in enumerate(stages):
            for index in range(count):
                stride, width = 2 if stage and not index else 1, base_channels * 2**stage
                blocks.append(
                    block_type(channels, self.side_channels, width, stride, self.make_norm)
                )
                channels = width * block_type.expansion
        self.last_norm = nn.Sequential()
        if bottleneck and self.with_hidden:
            self.last_norm = nn.Sequential(self.make_norm(channels), nn.ReLU(inplace=True))
        self.attach(stages)

    def head(self, x: Tensor, hidden: Tensor | None) -> Tensor:
        return super().head(self.last_norm(x), hidden)
