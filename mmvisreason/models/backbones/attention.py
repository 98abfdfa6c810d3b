"""Channel attention on (N, C, H, W) maps: ECA (arXiv 1910.03151) and SE (arXiv 1709.01507)."""

from torch import Tensor, nn


class ECA(nn.Module):
    """Gate each channel by a 1-D convolution over its neighbours' means."""

    def __init__(self, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.conv(x.mean((2, 3)).unsqueeze(1)).sigmoid()
        return x * gate[:, 0, :, None, None]

    def set_half_open(self) -> None:
        """Make every gate exactly ½, from where it can still learn."""
        nn.init.zeros_(self.conv.weight)


class SE(nn.Module):
    """Gate each channel by a two-layer network on all channels' means."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        squeeze = nn.Linear(channels, channels // reduction, bias=False)
        excite = nn.Linear(channels // reduction, channels, bias=False)
        self.fc = nn.Sequential(squeeze, nn.ReLU(), excite)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc(x.mean((2, 3))).sigmoid()[:, :, None, None]

    def set_half_open(self) -> None:
        """Make every gate exactly ½, from where it can still learn."""
        nn.init.zeros_(self.get_parameter("fc.2.weight"))
