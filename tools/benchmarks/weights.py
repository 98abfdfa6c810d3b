"""Weights for timing, where no trained network is at hand."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision.models import resnet50

from mmvisreason.apis import init_model
from mmvisreason.weights import read_checkpoint

RESNET50 = "hf://timm/resnet50.tv_in1k"


def write_resnet50(path: Path) -> str:
    """Save a seeded, untrained ResNet-50 whose features stay small under frozen norms."""
    torch.manual_seed(0)
    state = resnet50().state_dict()
    for key in state:
        if key.endswith("bn3.weight"):
            state[key] *= 0.1
    torch.save(state, path)
    return str(path)


@torch.no_grad()
def spread_scores(classifier: nn.Linear, run: Callable[[], object]) -> None:
    """Give an untrained classifier logits of unit spread on the input of ``run``.

    It would otherwise detect nothing. Now 100 detections an image pass NMS and get masks.
    """
    logits: list[torch.Tensor] = []
    hook = classifier.register_forward_hook(lambda _, __, output: logits.append(output))
    run()
    hook.remove()
    classifier.weight /= logits[0].std()


def write_detector(config: str, image: Path, path: Path, backbone: str = RESNET50) -> None:
    """Save a shipped config's model, with a ResNet-50's weights and seeded, untrained heads."""
    from mmdet.apis import inference_detector

    model: Any = init_model(config, device="cpu")
    torch.manual_seed(0)
    for part in (model.neck, model.rpn_head, model.roi_head):
        for module in part.modules():
            getattr(module, "reset_parameters", lambda: None)()
        part.init_weights()
    model.backbone.warm_start = True
    model.backbone.load_pretrained(read_checkpoint(backbone))
    spread_scores(model.roi_head.bbox_head.fc_cls, lambda: inference_detector(model, str(image)))
    torch.save(model.state_dict(), path)
