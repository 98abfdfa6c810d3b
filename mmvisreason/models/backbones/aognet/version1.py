"""The AOGNets of 2017: the full grammar, no lateral edges, and strides in the terminals."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

from torch import nn

from mmvisreason.models.backbones.aognet.block import AOGBlock
from mmvisreason.models.backbones.aognet.grammar import Node, build_graph
from mmvisreason.models.backbones.aognet.layers import ConvNorm
from mmvisreason.models.backbones.aognet.operations import OPERATIONS, Site
from mmvisreason.models.backbones.base import Backbone
from mmvisreason.registry import MODELS

LAYOUTS = ("cifar", "imagenet", "small")


@dataclass(frozen=True)
class Architecture:
    """One network.

    Attributes:
        channels: The stem's output, then each stage's.
        operation: What the nodes compute, a key of ``OPERATIONS``.
        blocks: By stage.
        layout: ``'cifar'`` and ``'imagenet'`` are the authors'. They normalise the image, end in
            a norm and a ReLU, and have stems of stride 1 and 4. ``'small'`` has a bare stem of
            stride 1, no such norms, and a bias in every convolution.
        words: The N of the grammar.
    """

    channels: Sequence[int]
    operation: str = "v1_normal"
    blocks: Sequence[int] = (1, 1, 1)
    layout: str = "cifar"
    words: int = 4


_bottleneck = partial(Architecture, operation="v1_bottleneck")
_small = partial(Architecture, (16, 16, 32, 64), blocks=(1, 2, 1), layout="small")
ARCHITECTURES = {
    "cifar10_1m": Architecture((16, 22, 45, 93)),
    "cifar10_8m": Architecture((16, 64, 128, 256)),
    "cifar10_16m": Architecture((22, 90, 180, 361)),
    "cifar10_bottleneck_1m": _bottleneck((16, 60, 120, 238)),
    "cifar10_bottleneck_8m": _bottleneck((41, 165, 331, 664)),
    "cifar10_bottleneck_16m": _bottleneck((54, 218, 431, 864), blocks=(1, 2, 1)),
    "cifar100_1m": Architecture((16, 22, 44, 93)),
    "cifar100_8m": Architecture((16, 64, 128, 256)),
    "cifar100_16m": Architecture((22, 90, 180, 361)),
    "cifar100_bottleneck_1m": _bottleneck((16, 58, 116, 232)),
    "cifar100_bottleneck_8m": _bottleneck((41, 165, 330, 660)),
    "cifar100_bottleneck_16m": _bottleneck((53, 215, 431, 862), blocks=(1, 2, 1)),
    "imagenet": _bottleneck((64, 256, 512, 1024, 2048), blocks=(1, 1, 1, 1), layout="imagenet"),
    "small": _small(),
    "small_bottleneck": _small(operation="v1_projected_bottleneck"),
}


@MODELS.register_module()
class AOGNetV1(Backbone):
    """Each stage after the first halves the map, rounding up. Takes ``Backbone``'s arguments.

    Args:
        arch: A key of ``ARCHITECTURES``. Any field of ``Architecture`` overrides its row.
        dropout: 0.1 in normal nodes and 0 in others, by default.
    """

    init_mode = "fan_in"

    def __init__(
        self, arch: str = "cifar10_1m", dropout: float | None = None, **kwargs: Any
    ) -> None:
        channels, operation, blocks, layout, words = astuple(
            self.choose_row(ARCHITECTURES, arch, kwargs)
        )
        self.small = layout == "small"
        kwargs.setdefault("norm_cfg", dict(type="BN", eps=1e-5 if self.small else 2e-5))
        super().__init__(len(channels) - 1, **kwargs)
        self.require_choice("layout", layout, LAYOUTS)
        self.require_choice("operation", operation, OPERATIONS)
        self.require(
            len(blocks) == self.num_stages and min(blocks) > 0,
            f"blocks={blocks} needs 1 or more for each of the {self.num_stages} stages",
        )
        self.require(0 < words <= min(channels), f"words={words} must be from 1 to {min(channels)}")
        self.operation, self.stage_widths = operation, list(channels[1:])
        self.dropout = (0.1 if operation == "v1_normal" else 0.0) if dropout is None else dropout
        self.stem = self._make_stem(layout, channels[0])
        graph = build_graph(words, word_or_nodes=False, lateral=False)
        for stage, count in enumerate(blocks):
            parts, outputs = nn.Sequential(), channels[stage + 1]
            for index in range(count):
                ends = not self.small and (stage + 1, index + 1) == (self.num_stages, count)
                make = partial(self._make_operation, 2 if stage and not index else 1)
                inputs, norm = outputs if index else channels[stage], self.make_norm(outputs)
                parts.append(AOGBlock(graph, inputs, outputs, make, norm=norm if ends else None))
            self.add_module(f"stage{stage}", parts)
        self.finish()

    def _make_stem(self, layout: str, channels: int) -> nn.Sequential:
        if self.small:
            return nn.Sequential(nn.Conv2d(3, channels, 3, padding=1))
        image_norm = nn.BatchNorm2d(3, eps=2e-5)
        image_norm.weight.requires_grad_(False)
        if layout == "cifar":
            return nn.Sequential(image_norm, nn.Conv2d(3, channels, 3, padding=1, bias=False))
        conv = ConvNorm(3, channels, 7, self.make_norm(channels), stride=2)
        return nn.Sequential(image_norm, conv, nn.MaxPool2d(3, 2, 1))

    def _make_operation(self, stride: int, node: Node, inputs: int, outputs: int) -> nn.Module:
        stride, norm = stride if node.kind == "terminal" else 1, self.make_norm
        site = Site(inputs, outputs, stride, norm, norm, self.dropout, bias=self.small)
        return OPERATIONS[self.operation](site)
