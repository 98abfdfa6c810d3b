"""Test-time augmentation."""

from mmengine import Config

from mmvisreason.config.loading import has_masks
from mmvisreason.errors import InputError


def add_flip(cfg: Config) -> None:
    """Merge each image's detections with its mirror's, unless the config has its own ``tta_*``."""
    if has_masks(cfg):
        raise InputError("--tta merges boxes only. Leave it out for a model with masks.")
    dataset = cfg.test_dataloader.dataset
    *steps, pack = dataset.pipeline
    flips = [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)]
    both = dict(type="TestTimeAug", transforms=[flips, [dict(type=pack["type"])]])
    dataset.pipeline = cfg.get("tta_pipeline", [*steps, both])
    merging = dict(nms=dict(type="nms", iou_threshold=0.5), max_per_img=100)
    cfg.model = dict(
        cfg.get("tta_model", dict(type="DetTTAModel", tta_cfg=merging)), module=cfg.model
    )
