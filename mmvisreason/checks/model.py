"""Whether a model's parts fit each other, and its data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from mmengine import Config
from mmengine.registry import MODELS

from mmvisreason.config.loading import as_list, has_masks, type_name, walk
from mmvisreason.problems import fault

_PYRAMIDS = ("FPN", "SparseFPN", "PAFPN", "ChannelMapper")  # They list the widths in order.
_PLAIN_CLASSIFIER = ("ImageClassifier", "GlobalAveragePooling", "LinearClsHead")
_PROBE = (1, 3, 64, 64)


def _backbone_widths(backbone: Any) -> list[int] | None:
    """Run a new backbone on a small image. One that needs a GPU or a set size gives None."""
    with suppress(Exception), torch.random.fork_rng(devices=[]), torch.no_grad():
        module = MODELS.build(dict(backbone, init_cfg=None))
        module.eval()
        return [level.shape[1] for level in module(torch.zeros(_PROBE))]
    return None


def _readers_of_the_neck(model: Any) -> Iterator[tuple[str, Any]]:
    """Yield the keys that must equal the neck's ``out_channels``, with their values."""
    roi_head = model.get("roi_head") or {}
    parts = {f"model.{name}": model.get(name) for name in ("rpn_head", "bbox_head")}
    if not roi_head.get("shared_head"):
        parts |= {
            f"model.roi_head.{name}": roi_head.get(name) for name in ("bbox_head", "mask_head")
        }
    for path, part in parts.items():
        yield from ((f"{path}.in_channels", head.get("in_channels")) for head in as_list(part))


def check_widths(cfg: Config) -> None:
    """Compare each part's ``in_channels`` with what the part before it gives."""
    model, neck = cfg.model, cfg.model.get("neck")
    kind = type_name(neck) if isinstance(neck, dict) else None
    wanted: list[tuple[str, Any, Any]] = []
    if kind in _PYRAMIDS:
        stated, widths = as_list(neck.get("in_channels")), _backbone_widths(model.backbone)
        wanted.append(("model.neck.in_channels", stated, widths))
        wanted += [(*reader, neck.get("out_channels")) for reader in _readers_of_the_neck(model)]
    elif (type_name(model), kind, type_name(model.get("head"))) == _PLAIN_CLASSIFIER:
        widths = _backbone_widths(model.backbone)
        stated = model.head.get("in_channels")
        wanted.append(("model.head.in_channels", stated, widths and widths[-1]))
    if misfits := [
        f"{key} is {stated}, but it is given {given}"
        for key, stated, given in wanted
        if stated and given and stated != given
    ]:
        fault(cfg.filename, "the model's widths do not fit", "State the widths given", misfits)


def check_mask_loading(cfg: Config) -> None:
    """Require masks in the training samples of a model that learns them."""
    steps = (node for _, node in walk(cfg.train_dataloader.dataset))
    if has_masks(cfg) and not any(step.get("with_mask") for step in steps):
        what = "the model has a mask head, and train_dataloader.dataset.pipeline loads no masks"
        fault(cfg.filename, what, "Set with_mask=True on the step that loads the annotations")
