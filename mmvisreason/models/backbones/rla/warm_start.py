"""Start an RLA-ResNet from a plain ResNet, so that at step 0 it computes the same features."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmvisreason.weights import Checkpoint, backbone_state, load_state

if TYPE_CHECKING:
    from mmvisreason.models.backbones.rla.resnet import RLAResNet

_UNTRAINED = re.compile(r"conv_out|recurrent_conv|stage_bns|bn_rla|^bn2\.|\.(eca|se)\.")
_TANH_INPUT_RMS = 0.5  # Well inside tanh's slope, with room for photographs' heavier tails.
_PROBE_SIDE = 128


def holds_recurrence(state: Mapping[str, Tensor]) -> bool:
    """Tell RLA weights from a plain ResNet's."""
    return any("recurrent_conv" in key for key in state)


def _stage_key(key: str) -> str:
    return re.sub(r"(^|\.)layer(\d)\.", lambda m: f"{m[1]}stages.{int(m[2]) - 1}.", key)


def _probe_images() -> Tensor:
    """Return fixed (2, 3, S, S) noise of unit variance with detail at every scale, like a photo."""
    generator = torch.Generator().manual_seed(0)
    octaves = [
        F.interpolate(
            torch.randn(2, 3, side, side, generator=generator), _PROBE_SIDE, mode="bilinear"
        )
        for side in (2, 4, 8, 16, 32, 64)
    ]
    images = torch.stack(octaves).sum(0)
    return images / images.std()


def _calibrate(net: "RLAResNet") -> None:
    """Set the running variance of each norm before a tanh, which ``norm_eval`` never will."""

    def measure(norm: _BatchNorm, inputs: tuple[Tensor]) -> None:
        norm.get_buffer("running_var").fill_(inputs[0].square().mean() / _TANH_INPUT_RMS**2)

    updates = net.updates(range(net.num_stages))
    norms = [update.norm for update in updates if isinstance(update.norm, _BatchNorm)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    was_training = net.training
    net.eval().forward(_probe_images().to(net.conv1.weight))
    net.train(was_training)
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def start_from_resnet(net: "RLAResNet", checkpoint: Checkpoint) -> None:
    """Load a ResNet with torchvision's keys into ``net``.

    Each block's weights on the hidden state start at zero. They have a gradient at once, and the
    rest of the recurrent path has one from the next step.
    """
    own = net.state_dict()
    renamed = {_stage_key(key): value for key, value in checkpoint.state.items()}
    state = backbone_state(replace(checkpoint, state=renamed), own)
    for key, value in state.items():
        if re.fullmatch(r"stages\.\d+\.\d+\.conv1\.weight", key):
            state[key] = F.pad(value, (0, 0, 0, 0, 0, net.side_channels))
    load_state(net, state, checkpoint.source, fresh=set(filter(_UNTRAINED.search, own)))
    for stage in net.stages:
        for block in stage:
            for gate in block.gates:
                gate.set_half_open()
                for parameter in block.bn3.parameters():
                    parameter.mul_(2)
    updates = net.updates(range(net.num_stages))
    for projection in dict.fromkeys(update.projection for update in updates):
        nn.init.normal_(projection.weight, std=projection.in_channels**-0.5)
    _calibrate(net)
