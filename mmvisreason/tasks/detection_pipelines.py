"""What a detector's pipelines must do: load what it learns from, and leave its boxes in place."""

from copy import deepcopy
from typing import Any

from mmengine import Config
from mmengine.registry import TRANSFORMS

from mmvisreason.config.nodes import as_list, class_of, type_name, walk
from mmvisreason.problems import fault, warn

ANNOTATION_LOADERS = ("LoadAnnotations", "LoadInstances")
_MOVING = {  # A detector undoes a resize and padding, and not these or their subclasses.
    *("RandomFlip", "RandomCrop", "CenterCrop", "MinIoURandomCrop", "RandomShift", "Expand"),
    *("RandomAffine", "GeomTransform", "AutoAugment", "RandAugment", "Albu", "InstaBoost"),
    *("RandomResizedCrop", "EfficientNetCenterCrop", "Mosaic", "MixUp", "CachedMixUp"),
}


def has_masks(cfg: Config) -> bool:
    """Tell whether the model predicts masks."""
    return any(node.get("mask_head") for _, node in walk(cfg.model))


def make_undoable(cfg: Config, key: str, pipeline: list[Any]) -> None:
    """See that predictions can be mapped back through a scoring pipeline to the image file."""
    resized = False
    for path, step in walk(pipeline, key):
        kinds = {kind.__name__ for kind in class_of(step, TRANSFORMS).__mro__}
        resizes = any("Resize" in kind or "Rescale" in kind for kind in kinds - {"SegRescale"})
        forgets = resized and "scale_factor" not in step.get("meta_keys", ["scale_factor"])
        if resizes and resized and type_name(step) == "Resize":
            step["type"] = "mmvisreason.Resize"  # mmdet's forgets the resizes before it.
        elif (kinds & _MOVING and step.get("prob") != 0) or (resizes and resized) or forgets:
            what = f"{path} is {type_name(step)}, after which boxes cannot be put back in the image"
            fix = "Keep only Resize and Pad there, and 'scale_factor' among any `meta_keys`"
            fault(cfg.filename, what, fix)
        resized |= resizes


def check_mask_loading(cfg: Config) -> None:
    """Require masks in the training samples of a model that learns them."""
    steps = (node for _, node in walk(cfg.train_dataloader.dataset))
    if has_masks(cfg) and not any(step.get("with_mask") for step in steps):
        what = "the model has a mask head, and train_dataloader.dataset.pipeline loads no masks"
        fault(cfg.filename, what, "Set with_mask=True on the step that loads the annotations")


def load_truth_for_loss(cfg: Config) -> None:
    """Give the validation loss a pipeline that loads the annotations as training does."""
    loop, steps = cfg.val_cfg, cfg.val_dataloader.dataset.get("pipeline")
    loop.pop("loss_pipeline", None)  # A dumped config has one, and its pipelines may have changed.
    training = (node for _, node in walk(cfg.train_dataloader.dataset))
    loaders = [step for step in training if type_name(step) in ANNOTATION_LOADERS]
    scores_masks = any("segm" in as_list(m.get("metric")) for m in as_list(cfg.val_evaluator))
    if loop.get("loss", True) and loaders:
        loop.loss = bool(steps) and (scores_masks or not has_masks(cfg))
        if loop.loss:
            load, *rest = (step for step in steps if type_name(step) not in ANNOTATION_LOADERS)
            loop.loss_pipeline = deepcopy([load, loaders[0], *rest])
        else:
            warn("", "No validation loss: it needs a pipeline and, with masks, the `segm` metric")
