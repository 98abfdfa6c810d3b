"""The AOGNets of CVPR 2019, with the keys and the function of iVMCL/AOGNets and AOGNet-v2."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import nn

from mmvisreason.models.backbones.aognet.attentive_norm import GATES, AttentiveNorm
from mmvisreason.models.backbones.aognet.block import AOGBlock
from mmvisreason.models.backbones.aognet.grammar import SPLITS, Node, build_graph
from mmvisreason.models.backbones.aognet.layers import ConvNorm
from mmvisreason.models.backbones.aognet.operations import OPERATIONS, Site
from mmvisreason.models.backbones.base import Backbone
from mmvisreason.registry import MODELS


@dataclass(frozen=True)
class Architecture:
    """The stem, and one entry for each stage in the other fields. Spare entries are not read.

    Attributes:
        channels: Each stage's output. Their number is that of the stages.
        words: The N of each stage's grammar.
        splits: Its key in ``SPLITS``.
        components: The K of Attentive Normalization.
        stem_stride: 4, or 1 for small images.
    """

    stem_channels: int
    channels: Sequence[int]
    blocks: Sequence[int]
    words: Sequence[int] = (2, 2, 4, 4)
    splits: Sequence[str] = ("left", "right", "left", "right")
    dropout: Sequence[float] = (0, 0, 0.1, 0.1)
    components: Sequence[int] = (10, 10, 20, 20)
    stem_stride: int = 4


ARCHITECTURES = {
    "1m": Architecture(32, (64, 128, 248), (1, 1, 1), words=(4, 4, 4), stem_stride=1),
    "12m": Architecture(32, (128, 256, 512, 824), (2, 2, 2, 1)),
    "40m": Architecture(56, (224, 448, 896, 1400), (2, 2, 3, 1)),
}
_PER_STAGE = ("blocks", "words", "splits", "dropout", "components")


def block_channels(first: int, last: int, blocks: int, words: int) -> list[int]:
    """Return each block's output: equal steps, of the nearest multiple of ``words``, ties down."""
    step = ((last - first) // blocks + (words - 1) // 2) // words * words
    return [*(first + step * index for index in range(1, blocks)), last]


@MODELS.register_module()
class AOGNet(Backbone):
    """Each stage after the first halves the map, rounding down. Takes ``Backbone``'s arguments.

    Args:
        arch: A key of ``ARCHITECTURES``. Any field of ``Architecture`` overrides its row.
        attentive: The gates of Attentive Normalization: ``'variation'`` as on ImageNet, or
            ``'mean'`` as on CIFAR. It serves the nodes that span all words.
        operation: What the nodes compute, a key of ``OPERATIONS``.
        lateral: Add the lateral edges.
        authors_order: Concatenate as the published weights need. Otherwise left comes first.
    """

    def __init__(
        self,
        arch: str = "12m",
        attentive: str | None = None,
        operation: str = "bottleneck",
        lateral: bool = True,
        authors_order: bool = True,
        **kwargs: Any,
    ) -> None:
        self.arch: Architecture = self.choose_row(ARCHITECTURES, arch, kwargs)
        super().__init__(len(self.arch.channels), **kwargs)
        self.require_choice("attentive", attentive, [None, *GATES])
        self.require_choice("operation", operation, OPERATIONS)
        self.require_choice("stem_stride", self.arch.stem_stride, (1, 4))
        for name in _PER_STAGE:
            self.require(
                len(getattr(self.arch, name)) >= self.num_stages,
                f"{name} needs an entry for each of the {self.num_stages} stages",
            )
        self.attentive, self.operation = attentive, operation
        self.make_graph = partial(build_graph, lateral=lateral, authors_order=authors_order)
        self.stage_widths = list(self.arch.channels)
        self.stem = self._make_stem(self.arch.stem_channels)
        for stage in range(self.num_stages):
            self.add_module(f"stage{stage}", self._make_stage(stage))
        self.finish()

    def reset_parameters(self) -> None:
        """Also start the gates' biases at zero."""
        super().reset_parameters()
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def _conv(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> ConvNorm:
        return ConvNorm(inputs, outputs, kernel, self.make_norm(outputs), stride=stride)

    def _make_stem(self, channels: int) -> nn.Sequential:
        if self.arch.stem_stride == 1:
            return nn.Sequential(self._conv(3, channels, 3))
        half = channels // 2
        convs = self._conv(3, half, 3, 2), self._conv(half, half, 3), self._conv(half, channels, 3)
        return nn.Sequential(*convs, nn.MaxPool2d(2))

    def _make_operation(self, stage: int, node: Node, inputs: int, outputs: int) -> nn.Module:
        spatial_norm: Any = self.make_norm
        if self.attentive and node.width == self.arch.words[stage]:
            components = self.arch.components[stage]
            spatial_norm = partial(AttentiveNorm, components=components, gates=self.attentive)
        site = Site(inputs, outputs, 1, self.make_norm, spatial_norm, self.arch.dropout[stage])
        return OPERATIONS[self.operation](site)

    def _make_stage(self, stage: int) -> nn.Sequential:
        arch, parts = self.arch, nn.Sequential()
        words, blocks = arch.words[stage], arch.blocks[stage]
        channels, last = [arch.stem_channels, *arch.channels][stage : stage + 2]
        self.require_choice("splits", arch.splits[stage], SPLITS)
        self.require(min(words, blocks) > 0, f"stage {stage} needs words and blocks of 1 or more")
        self.require(
            not (channels % words or last % words),
            f"stage {stage} has {channels} and {last} channels; use multiples of its {words} words",
        )
        if stage:
            transition = nn.Sequential(self._conv(channels, channels, 1), nn.AvgPool2d(2))
            parts.add_module(f"stage_{stage}_block_0_transition", transition)
        graph = self.make_graph(words, arch.splits[stage])
        operation = partial(self._make_operation, stage)
        for index, outputs in enumerate(block_channels(channels, last, blocks, words)):
            name, norm = f"stage_{stage}_block_{index}", self.make_norm(outputs)
            block = AOGBlock(
                graph, channels, outputs, operation, balance=True, norm=norm, name=f"{name}_"
            )
            parts.add_module(name, block)
            channels = outputs
        return parts
