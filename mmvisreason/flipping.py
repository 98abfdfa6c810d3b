"""Flips in training and at test time, and what they do to classes such as ``left arm``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.datasets import transforms
from mmdet.models.test_time_augs import DetTTAModel
from mmdet.structures import DetDataSample
from mmengine import Config

from mmvisreason.config.nodes import as_list, type_name, walk
from mmvisreason.errors import InputError
from mmvisreason.knowledge.names import mirrored_labels
from mmvisreason.registry import MODELS, TRANSFORMS
from mmvisreason.text import some

_FLIP = "mmvisreason.RandomFlip"
_MIN_MERGED = 100  # mmdet's cap on an image's merged detections.


@TRANSFORMS.register_module()
class RandomFlip(transforms.RandomFlip):
    """mmdet's ``RandomFlip``, which also exchanges the two labels of each pair in ``sides``."""

    def __init__(self, sides: Sequence[Sequence[int]] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.opposite = {own: other for pair in sides for own, other in (pair, pair[::-1])}

    def _flip(self, results: dict[str, Any]) -> None:
        super()._flip(results)
        if "gt_bboxes_labels" in results:
            labels = [self.opposite.get(own, own) for own in results["gt_bboxes_labels"].tolist()]
            results["gt_bboxes_labels"] = np.array(labels, np.int64)


@MODELS.register_module()
class SidedTTAModel(DetTTAModel):
    """mmdet's ``DetTTAModel``, which first gives a mirror's detections their own side back.

    Args:
        sides: The pairs of labels that a flip exchanges.
    """

    def __init__(self, sides: Sequence[Sequence[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sides = sides

    def _merge_single_sample(self, data_samples: list[DetDataSample]) -> DetDataSample:
        for view in data_samples:
            if view.flip:
                seen = labels = view.pred_instances.labels
                for first, second in self.sides:
                    labels = labels.masked_fill(seen == first, second)
                    labels = labels.masked_fill(seen == second, first)
                view.pred_instances.labels = labels
        return super()._merge_single_sample(data_samples)


def _sides(cfg: Config) -> list[list[int]]:
    """Return the pairs of labels that a mirror exchanges."""
    if not cfg.get("swap_sides", True):
        return []
    mirrored = enumerate(mirrored_labels(cfg.metainfo.classes))
    return [[own, other] for own, other in mirrored if own < other]


def _flips(cfg: Config, *keys: str) -> list[Any]:
    """Return the flips under ``keys``. Where classes have sides, all must be horizontal."""
    found = [
        (path, node)
        for key in keys
        for path, node in walk(cfg.get(key), key)
        if type_name(node) == "RandomFlip"
    ]
    sides = _sides(cfg)
    for path, node in found:
        if sides and as_list(node.get("direction", "horizontal")) != ["horizontal"]:
            raise InputError(
                f"{path} flips in the direction {node['direction']!r}, which may or may not "
                f"exchange {some(cfg.metainfo.classes[label] for label in sides[0])}. Flip "
                "horizontally only, or set `swap_sides = False` to keep every label."
            )
    return [node for _, node in found]


def name_sides(cfg: Config) -> list[str]:
    """Have the training flips swap ``left X`` and ``right X``. Return lines for the log."""
    sides, flips = _sides(cfg), _flips(cfg, "train_dataloader", "custom_hooks")
    for flip in flips:
        if sides or flip["type"] == _FLIP:  # A dumped config has the pairs of its own run.
            flip.update(type=_FLIP, sides=sides)
    pairs = [" and ".join(cfg.metainfo.classes[label] for label in pair) for pair in sides]
    return [f"A flip exchanges the labels {some(pairs, len(pairs))}."] if pairs and flips else []


def add_flip(cfg: Config) -> None:
    """Merge each image's detections with its mirror's, unless the config has its own ``tta_*``."""
    dataset = cfg.test_dataloader.dataset
    *steps, pack = dataset.pipeline
    flips = [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)]
    both = dict(type="TestTimeAug", transforms=[flips, [dict(type=pack["type"])]])
    dataset.pipeline = cfg.get("tta_pipeline", [*steps, both])
    limits = cfg.model.get("test_cfg") or {}
    cap = max(_MIN_MERGED, limits.get("rcnn", limits).get("max_per_img", 0))
    merging = dict(nms=dict(type="nms", iou_threshold=0.5), max_per_img=cap)
    wrapper = dict(cfg.get("tta_model", dict(type="DetTTAModel", tta_cfg=merging)))
    if (sides := _sides(cfg)) and _flips(cfg, "test_dataloader"):
        if type_name(wrapper) != "DetTTAModel":
            raise InputError(
                f"tta_model.type is {wrapper['type']!r}, which would merge a mirror's left with "
                "the image's right. Use 'DetTTAModel', or set `swap_sides = False`."
            )
        wrapper.update(type="mmvisreason.SidedTTAModel", sides=sides)
    cfg.tta_model = wrapper
