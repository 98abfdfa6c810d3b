"""Weights for timing inference where no trained detector is at hand."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mmvisreason.apis import init_model
from mmvisreason.weights import read_checkpoint

RESNET50 = "hf://timm/resnet50.tv_in1k"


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


def write_detector(config: str, image: Path, path: Path) -> None:
    """Save a shipped config's model, with an ImageNet backbone and seeded, untrained heads."""
    from mmdet.apis import inference_detector

    model: Any = init_model(config)
    torch.manual_seed(0)
    for part in (model.neck, model.rpn_head, model.roi_head):
        for module in part.modules():
            getattr(module, "reset_parameters", lambda: None)()
        part.init_weights()
    model.backbone.warm_start = True
    model.backbone.load_pretrained(read_checkpoint(RESNET50))
    spread_scores(model.roi_head.bbox_head.fc_cls, lambda: inference_detector(model, str(image)))
    torch.save(model.state_dict(), path)
