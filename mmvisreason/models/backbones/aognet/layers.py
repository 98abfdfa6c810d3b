"""A convolution with its norm, under the keys of iVMCL/AOGNets."""

from typing import Any

from torch import Tensor, nn

from mmvisreason.models.backbones.layers import make_conv


class ConvNorm(nn.Module):
    """Map (N, inputs, H, W) to (N, outputs, ⌈H/stride⌉, ⌈W/stride⌉), then normalise."""

    folds = ()  # See ``models.acceleration``.

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        norm: nn.Module,
        *,
        stride: int = 1,
        bias: bool = False,
        relu: bool = True,
    ) -> None:
        super().__init__()
        pair = nn.Sequential(make_conv(inputs, outputs, kernel, stride, bias), norm)
        self.conv_norm: Any = nn.ModuleDict(dict(conv_norm=pair)) if relu else pair
        self.relu = relu

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """With ``residual``, add it to the result and end in a ReLU."""
        y = (self.conv_norm.conv_norm if self.relu else self.conv_norm)(x)
        if residual is not None:
            return (y + residual).relu_()
        return y.relu_() if self.relu else y
