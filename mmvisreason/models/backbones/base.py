"""The arguments and behaviour that every backbone shares."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Literal, Self

import torch
from mmcv.cnn import build_norm_layer
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.utils.checkpoint import checkpoint

from mmvisreason.errors import InputError
from mmvisreason.weights import Checkpoint, load_backbone, pretrained_source, read_checkpoint


class Backbone(BaseModule):
    """A stem and stages. ``forward`` maps (N, 3, H, W) to a tuple of the chosen stages' outputs.

    A subclass builds its layers, then calls ``finish``.

    Args:
        out_indices: The stages to return, from 0, or from the end if negative.
        frozen_stages: -1 freezes nothing, 0 the stem, and n the stem and the first n stages.
        norm_cfg: The norm layer, BN by default.
        norm_eval: Keep batch norms on their running statistics in training.
        with_cp: Recompute each block in the backward pass, to save memory.
        init_cfg: ``dict(type='Pretrained', checkpoint=...)`` with a path or ``hf://REPO``.
    """

    init_mode: Literal["fan_in", "fan_out"] = "fan_out"
    folds: Sequence[tuple[str, str]] = ()  # See ``models.acceleration``.
    stem: Any  # Maps the images to the first stage's input.
    stage_widths: list[int]  # The channels of each stage's output.

    def __init__(
        self,
        num_stages: int,
        out_indices: Sequence[int] | None = None,
        frozen_stages: int = -1,
        norm_cfg: dict | None = None,
        norm_eval: bool = False,
        with_cp: bool = False,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        out_indices = range(num_stages) if out_indices is None else out_indices
        self.require(
            bool(out_indices) and all(-num_stages <= i < num_stages for i in out_indices),
            f"out_indices={out_indices} must name stages from 0 to {num_stages - 1}",
        )
        self.require(
            -1 <= frozen_stages <= num_stages,
            f"frozen_stages={frozen_stages} must be from -1 to {num_stages}",
        )
        self.num_stages = num_stages
        self.out_indices = sorted({i % num_stages for i in out_indices})
        self.frozen_stages = frozen_stages
        self.norm_cfg = norm_cfg or dict(type="BN")
        self.norm_eval = norm_eval
        self.with_cp = with_cp

    @property
    def widths(self) -> list[int]:
        """The channels of each map that ``forward`` returns."""
        return [self.stage_widths[stage] for stage in self.out_indices]

    def require(self, condition: bool, fix: str) -> None:
        """Refuse a bad argument."""
        if not condition:
            raise InputError(f"{type(self).__name__}: {fix}.")

    def require_choice(self, name: str, value: object, choices: Collection) -> None:
        """Refuse an argument that is not among ``choices``."""
        self.require(value in list(choices), f"{name}={value!r} must be one of {list(choices)}")

    def choose_row(self, table: Mapping[str, Any], arch: str, arguments: dict[str, Any]) -> Any:
        """Return the dataclass ``table[arch]``, with any fields taken out of ``arguments``."""
        self.require_choice("arch", arch, table)
        names = [field.name for field in fields(table[arch]) if field.name in arguments]
        return replace(table[arch], **{name: arguments.pop(name) for name in names})

    def make_norm(self, channels: int) -> nn.Module:
        """Build one norm layer of ``norm_cfg``."""
        return build_norm_layer(self.norm_cfg, channels)[1]

    def parts(self, stage: int) -> Iterable[nn.Module]:
        """Return the modules of ``stage`` in the order that they run, or the stem's for -1."""
        return [self.stem] if stage < 0 else getattr(self, f"stage{stage}")

    def frozen_parts(self) -> list[nn.Module]:
        """Return what must not train: frozen stages, and those past the last output."""
        stages = [*range(-1, self.frozen_stages), *range(self.out_indices[-1] + 1, self.num_stages)]
        return [part for stage in stages for part in self.parts(stage)]

    def reset_parameters(self) -> None:
        """Initialise for training from scratch."""
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode=self.init_mode, nonlinearity="relu")

    def finish(self) -> None:
        """Initialise and freeze now, since optimisers and DDP are built before ``init_weights``."""
        self.reset_parameters()
        for part in self.frozen_parts():
            part.requires_grad_(False)
        self.train()

    def load_pretrained(self, checkpoint: Checkpoint) -> None:
        """Take the weights of a backbone's, classifier's or detector's file."""
        load_backbone(self, checkpoint)

    def init_weights(self) -> None:
        """Apply ``init_cfg``. Pretrained weights load completely, or this raises."""
        source = pretrained_source(self.init_cfg)
        if source is None:
            super().init_weights()
        else:
            self.load_pretrained(read_checkpoint(source))
            self._is_init = True

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Frozen parts, and batch norms under ``norm_eval``, stay in eval mode."""
        super().train(mode)
        for part in self.frozen_parts():
            part.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, _NormBase):
                    module.eval()
        return self

    def run_block(self, block: Callable[..., Any], *inputs: Any) -> Any:
        """Call ``block``, without keeping its activations under ``with_cp``."""
        if self.with_cp and torch.is_grad_enabled():
            return checkpoint(block, *inputs, use_reentrant=False)
        return block(*inputs)

    def run_stage(self, stage: int, x: Tensor) -> Tensor:
        """Map the input of ``stage`` to its output."""
        for block in self.parts(stage):
            x = self.run_block(block, x)
        return x

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        x, outputs = self.stem(images), []
        for stage in range(self.out_indices[-1] + 1):
            x = self.run_stage(stage, x)
            if stage in self.out_indices:
                outputs.append(x)
        return tuple(outputs)
