"""Refuses the mmdet options that the batched modules do not implement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmdet.models.losses import L1Loss, SmoothL1Loss
from mmdet.models.task_modules import (
    BboxOverlaps2D,
    DeltaXYWHBBoxCoder,
    MaxIoUAssigner,
    RandomSampler,
)

from mmvisreason.errors import InputError


@dataclass(frozen=True)
class Options:
    """The checks of the module `ours`, whose errors point to mmdet's class `stock`."""

    ours: str
    stock: str

    def require(self, implemented: bool, option: str) -> None:
        """Raise unless `option` is `implemented`."""
        if not implemented:
            raise InputError(
                f"mmvisreason.{self.ours} does not implement {option}. "
                f"Set its type to mmdet's '{self.stock}' for that."
            )

    def part(self, name: str, part: Any, *types: type, **settings: Any) -> None:
        """Demand one of `types`, and these attribute values. A subclass may compute anything."""
        self.require(not types or type(part) in types, f"{name} of type {type(part).__name__}")
        for key, wanted in settings.items():
            value = getattr(part, key)
            self.require(value == wanted, f"{name}.{key}={value!r}")

    def keys(self, name: str, cfg: Mapping[str, Any], *known: str) -> None:
        """Demand that `cfg` switches on nothing but the `known` keys."""
        for key, value in cfg.items():
            self.require(key in known or not value, f"{name}.{key}={value!r}")

    def nms(self, name: str, cfg: Mapping[str, Any]) -> None:
        """Demand plain NMS in the settings `cfg`."""
        nms = cfg.get("nms") or {}
        self.require(nms.get("type", "nms") == "nms", f"{name}.nms.type={nms.get('type')!r}")
        self.require(nms.get("iou_threshold", 1) < 1, f"{name} without an iou_threshold below 1")
        self.keys(f"{name}.nms", nms, "type", "iou_threshold", "split_thr")

    def regression(self, name: str, head: Any) -> None:
        """Demand R-CNN's box coding, with an L1 or smooth L1 loss on the deltas."""
        self.part(name, head, reg_decoded_bbox=False)
        self.part(f"{name}.loss_bbox", head.loss_bbox, L1Loss, SmoothL1Loss, reduction="mean")
        coding = {"clip_border": True, "add_ctr_clamp": False, "use_box_type": False}
        self.part(f"{name}.bbox_coder", head.bbox_coder, DeltaXYWHBBoxCoder, **coding)

    def matching(self, assigner: Any, sampler: Any) -> None:
        """Demand max-IoU assignment and random sampling."""
        self.part(
            "assigner",
            assigner,
            MaxIoUAssigner,
            gt_max_assign_all=True,
            ignore_wrt_candidates=True,
            perm_repeat_gt_cfg=None,
        )
        self.part("assigner.iou_calculator", assigner.iou_calculator, BboxOverlaps2D, dtype=None)
        negative = assigner.neg_iou_thr
        self.require(isinstance(negative, float), f"assigner.neg_iou_thr={negative!r}")
        self.part("sampler", sampler, RandomSampler, neg_pos_ub=-1)
