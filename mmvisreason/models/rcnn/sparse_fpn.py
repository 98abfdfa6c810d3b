"""The feature pyramid network, for detectors whose losses read few of its finest pixels."""

from collections.abc import Sequence
from typing import Any

from mmcv.cnn import ConvModule
from mmdet.models.necks import FPN
from torch import Tensor, nn

from mmvisreason.models.plain import is_plain
from mmvisreason.models.rcnn.options import Options
from mmvisreason.ops.sparse_conv import conv3x3_sparse_backward, has_sparse_backward
from mmvisreason.ops.upsample import add_upsampled
from mmvisreason.registry import MODELS

_OPTIONS = Options("SparseFPN", "FPN")


@MODELS.register_module()
class SparseFPN(FPN):
    """mmdet's `FPN`, with its arguments and weights.

    Three quarters of the pyramid's pixels are on its finest level, where only sampled anchors
    and small RoIs leave a gradient. On a CPU, that level's output convolution skips the rest on
    the way back.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _OPTIONS.part("neck", self, add_extra_convs=False, upsample_cfg={"mode": "nearest"})
        finest = self.fpn_convs[0]
        _OPTIONS.require(not finest.with_norm, "norm_cfg")
        _OPTIONS.require(not finest.with_activation, "act_cfg")
        _OPTIONS.part("conv_cfg", finest.conv, nn.Conv2d)

    def _finest(self, merged: Tensor) -> Tensor:
        output = self.fpn_convs[0]
        plain = is_plain(output, ConvModule) and is_plain(output.conv, nn.Conv2d)
        if plain and has_sparse_backward(merged):
            return conv3x3_sparse_backward(merged, output.conv.weight, output.conv.bias)
        return output(merged)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Map the backbone's (B, C, H, W) stages to `num_outs` levels, finest first."""
        levels: list[Tensor] = []
        merged = None
        for i in reversed(range(len(self.lateral_convs))):
            lateral = self.lateral_convs[i](inputs[self.start_level + i])
            merged = lateral if merged is None else add_upsampled(lateral, merged)
            del lateral
            levels.insert(0, self.fpn_convs[i](merged) if i else self._finest(merged))
        while len(levels) < self.num_outs:
            levels.append(levels[-1][:, :, ::2, ::2])
        return tuple(levels)
