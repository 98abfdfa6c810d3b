"""The local module: regions write into one spatial memory, which convolutions then read."""

import torch
from torch import Tensor, nn

from mmvisreason.models.ivr.layers import SMALL, Fusion, GatedChange, Readout, conv, run
from mmvisreason.models.ivr.regions import Grid, Regions
from mmvisreason.ops.crop_paste import PATCH, hat

_START_SIDE = 20  # Cells of the learned first state, which is resized to each image.


class LocalModule(nn.Module):
    """Reasons about what lies within three cells of a region.

    Args:
        features, fed, logits, own_width: The widths of a crop, of the logits that are written
            and of those that are predicted, and that of `Readout`.
        channels: Of the memory.
        hidden: Of the readout.
        stride: Pixels a cell.
        memory: Without it, each region reads back its own input and sees no other.
        context: Whether to convolve before reading.
        clamp, widen: See `Crop` and `Paste`. The authors do neither.
    """

    def __init__(
        self,
        features: int,
        fed: int,
        logits: int,
        own_width: int,
        *,
        channels: int = 512,
        hidden: int = 4096,
        stride: int = 16,
        memory: bool = True,
        context: bool = True,
        clamp: bool = False,
        widen: bool = False,
    ) -> None:
        super().__init__()
        self.stride, self.memory, self.clamp, self.widen = stride, memory, clamp, widen
        self.fusion = Fusion(conv, features, fed, channels, SMALL)
        if memory:
            self.start = nn.Parameter(torch.zeros(_START_SIDE, _START_SIDE, channels))
            self.change = GatedChange(conv, channels, SMALL)
        self.context = nn.ModuleList(conv(channels, channels) for _ in range(3 * context))
        self.as_published = memory and not own_width
        widths = PATCH * PATCH * channels, hidden, logits, own_width
        self.readout = Readout(*widths, bounded=not self.as_published)

    def convolve(self, maps: Tensor, own: Tensor | None) -> Tensor:
        """Spread context over (N, H, W, D) maps, which are zero outside the mask `own`."""
        if not self.context:
            return maps
        y = x = run(self.context[0], maps)
        for layer in self.context[1:]:
            x = run(layer, x.relu() if own is None else x.relu() * own)
        return y + x

    def first_state(self, grid: Grid) -> Tensor:
        """Resize the learned state to each image's own cells, giving (B, H, W, D).

        The memory keeps the type of the weights, lest autocast round small changes away.
        """
        knots = torch.arange(_START_SIDE, device=grid.extents.device)

        def along(axis: int) -> Tensor:
            inside = grid.inside(axis)
            centres = torch.arange(inside.shape[1], device=knots.device) + 0.5
            at = centres * _START_SIDE / grid.extents[:, axis, None] - 0.5
            return hat(at.clamp(0, _START_SIDE - 1)[..., None] - knots) * inside[..., None]

        strips = along(0)[:, None] @ self.start
        return (along(1) @ strips.flatten(2)).unflatten(2, strips.shape[2:]).to(self.start.dtype)


class LocalRounds:
    """The module at work on one batch.

    Args:
        crops: (R, 7, 7, F). With a memory, the writers' rows are enough.
        vectors: (R, V).

    Attributes:
        states: The (B, H, W, D) memory at the start and after each round.
    """

    def __init__(self, module: LocalModule, regions: Regions, crops: Tensor, vectors: Tensor):
        self.module, self.regions, self.vectors = module, regions, vectors
        self.seen = module.fusion.features(crops)
        self.states: list[Tensor] = []
        if module.memory:
            self.grid = grid = Grid(regions, module.stride)
            self.crop, self.paste = grid.crop(module.clamp), grid.paste(module.widen)
            self.states.append(module.first_state(grid))

    def read(self) -> Tensor:
        """Return the (R, hidden) readout of the memory as it stands."""
        context = self.module.convolve(self.states[-1], self.grid.own)
        return self.module.readout(self.crop(context), self.vectors)

    def __call__(self, fed: Tensor, previous: Tensor) -> Tensor:
        """Write the (R, Z) logits `fed`, all regions at once, and read."""
        module = self.module
        x = module.fusion(self.seen, fed[: len(self.seen)])
        if not module.memory:
            return module.readout(module.convolve(x, None), self.vectors)
        change = module.change(x, self.crop(self.states[-1], self.regions.writers))
        self.states.append(self.states[-1] + self.paste(self.regions.pad_writers(change)))
        return self.read()
