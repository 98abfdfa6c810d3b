"""Bound the memory in which mmdet's own heads assign objects. Ours bound it by themselves."""

from functools import partial
from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, BboxOverlaps2D, MaxIoUAssigner
from mmdet.structures.bbox import get_box_tensor
from torch import nn

from mmvisreason.ops import assign, boxes

_FEW_OBJECTS = 100


def _has_usual_options(assigner: Any) -> bool:
    return (
        type(assigner) is MaxIoUAssigner
        and type(assigner.iou_calculator) is BboxOverlaps2D
        and isinstance(assigner.neg_iou_thr, float)
        and assigner.gt_max_assign_all
        and assigner.ignore_iof_thr <= 0
        and not assigner.perm_repeat_gt_cfg
    )


def _assign(assigner: Any, pred_instances: Any, gt_instances: Any, *more: Any, **named: Any) -> Any:
    if len(gt_instances) <= _FEW_OBJECTS or not len(pred_instances):
        return MaxIoUAssigner.assign(assigner, pred_instances, gt_instances, *more, **named)
    priors = get_box_tensor(pred_instances.priors)[None, :, :4]
    objects = get_box_tensor(gt_instances.bboxes)
    low_quality = assigner.min_pos_iou if assigner.match_low_quality else None
    thresholds = assigner.pos_iou_thr, assigner.neg_iou_thr, low_quality
    valid = torch.ones_like(priors[..., 0], dtype=torch.bool)
    real = torch.ones_like(objects[None, :, 0], dtype=torch.bool)
    (matches,) = assign.assign(priors, valid, objects[None], real, *thresholds)
    tops = [boxes.iou(chunk[None], priors)[0].amax(0) for chunk in objects.split(_FEW_OBJECTS)]
    labels = torch.where(matches >= 0, gt_instances.labels[matches.clamp(min=0)], -1)
    # mmdet counts objects from 1, with 0 for background and -1 for ignored.
    return AssignResult(len(objects), matches + 1, torch.stack(tops).amax(0), labels)


def assign_in_chunks(model: nn.Module) -> None:
    """Give crowded images the same matches without a matrix of every object against every prior."""
    for module in model.modules():
        for name in ("assigner", "bbox_assigner"):
            held: Any = getattr(module, name, None)
            for assigner in filter(_has_usual_options, held if isinstance(held, list) else [held]):
                assigner.assign = partial(_assign, assigner)
