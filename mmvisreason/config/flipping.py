"""Flips in training and at test time, and what they do to classes such as ``left arm``."""

from typing import Any

from mmengine import Config

from mmvisreason.config.loading import as_list, has_masks, is_classifier, type_name, walk
from mmvisreason.errors import InputError
from mmvisreason.knowledge.names import mirrored_labels
from mmvisreason.text import some

_FLIP = "mmvisreason.RandomFlip"
_MIN_MERGED = 100  # mmdet's cap on an image's merged detections.


def _sides(cfg: Config) -> list[list[int]]:
    """Return the pairs of labels that a mirror exchanges."""
    if is_classifier(cfg) or not cfg.get("swap_sides", True):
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
    if has_masks(cfg):
        raise InputError("--tta merges boxes only. Leave it out for a model with masks.")
    if any(type_name(metric) == "RegionMetric" for metric in as_list(cfg.test_evaluator)):
        raise InputError("--tta merges detections. Leave it out for a model of given regions.")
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
    cfg.model = dict(wrapper, module=cfg.model)
