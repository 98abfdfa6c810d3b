"""RLA-ResNet and its ablations, with the keys and the function of fangyanwen1106/RLANet."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from torch import nn

from mmvisreason.models.backbones.resnet import Bottleneck, BottleneckNet
from mmvisreason.models.backbones.rla.recurrence import RLA, HostBlock
from mmvisreason.models.backbones.rla.warm_start import holds_recurrence, start_from_resnet
from mmvisreason.registry import MODELS
from mmvisreason.weights import Checkpoint, pretrained_source, read_checkpoint


class RLABottleneck(Bottleneck, HostBlock):
    """A bottleneck whose side input is the hidden state."""

    relu_after_sum = True


@MODELS.register_module()
class RLAResNet(RLA, BottleneckNet):
    """Takes the arguments of ``RLA`` and ``BottleneckNet``. ``with_hidden`` gives C + k channels.

    Args:
        tap: The authors' weights need ``'output'``, although the paper describes ``'branch'``.
        warm_start: The weights come from a plain ResNet, so the recurrent path is untrained and
            is not frozen with its stage. By default this follows the file in ``init_cfg``.
    """

    block_type = RLABottleneck

    def __init__(
        self,
        hidden_channels: int = 32,
        tap: str = "output",
        warm_start: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(hidden_channels, tap, **kwargs)
        self.warm_start = self._starts_warm() if warm_start is None else warm_start
        self.attach([self.make_stage(s, self.side_channels) for s in range(self.num_stages)])

    def _starts_warm(self) -> bool:
        """Look into a local file. Building downloads nothing, so a remote one counts as plain."""
        source = pretrained_source(self.init_cfg)
        if source is None:
            return False
        return not (Path(source).is_file() and holds_recurrence(read_checkpoint(source).state))

    def stem_parts(self) -> Iterable[nn.Module]:
        return [self.conv1, self.bn1]

    def freezes_recurrence(self) -> bool:
        has_reader = self.frozen_stages <= self.out_indices[-1] or self.with_hidden
        return not (self.warm_start and has_reader)

    def load_pretrained(self, checkpoint: Checkpoint) -> None:
        """Load RLA weights as they are, or start warm from a plain ResNet's."""
        if holds_recurrence(checkpoint.state):
            super().load_pretrained(checkpoint)
            return
        self.require(
            self.warm_start or self.frozen_stages < 1,
            f"{checkpoint.source} has no recurrent path, which warm_start=False would freeze "
            "untrained; leave warm_start out",
        )
        start_from_resnet(self, checkpoint)
        print_log(
            "Warm start: RLA begins as this plain ResNet, and its recurrent path learns from here. "
            "The published APs belong to the authors' ImageNet RLA weights: download them from "
            "github.com/fangyanwen1106/RLANet and pass `--pretrained FILE`.",
            "current",
        )
