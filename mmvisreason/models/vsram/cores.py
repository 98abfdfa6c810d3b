"""RAM's extractor for small images, and the two recurrent cores."""

from mmengine.model import BaseModule
from torch import Tensor, nn

from mmvisreason.errors import InputError
from mmvisreason.registry import MODELS

State = tuple[Tensor, ...]  # The first is the (N, channels) output.


@MODELS.register_module()
class PixelLayer(BaseModule):
    """One linear layer with ReLU on a glimpse's ``in_features`` = C × H × W values.

    The layer norm after it is ours: it gives the core inputs of one size, whatever a glimpse holds.
    """

    def __init__(self, in_features: int, channels: int = 128, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.widths = [channels]
        self.linear = nn.Linear(in_features, channels)
        self.norm = nn.LayerNorm(channels)
        nn.init.kaiming_normal_(self.linear.weight)

    def forward(self, glimpses: Tensor) -> tuple[Tensor]:
        if glimpses[0].numel() != self.linear.in_features:
            raise InputError(
                f"PixelLayer: a glimpse is {tuple(glimpses.shape[1:])}, so set "
                f"model.backbone.in_features={glimpses[0].numel()}. Glimpses of native size need "
                "a convolutional backbone."
            )
        return (self.norm(self.linear(glimpses.flatten(1)).relu()),)


class ReluCore(nn.Module):
    """RAM's glimpse layer and recurrence (arXiv 1406.6247). The state starts as None."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.read = nn.Sequential(
            nn.Linear(in_channels, channels), nn.ReLU(), nn.Linear(channels, channels)
        )
        self.recur = nn.Linear(channels, channels, bias=False)

    def forward(self, x: Tensor, state: State | None) -> State:
        x = self.read(x)
        return ((x + self.recur(x.new_zeros(x.shape) if state is None else state[0])).relu(),)


CORES = {"lstm": nn.LSTMCell, "relu": ReluCore}
