"""Measure the shipped configs, and write ``model-index.yml`` and each folder's ``metafile.yml``.

    python -m tools.write_model_index [CONFIG ...]

With names, the other configs keep their figures. A model's ``Results`` are written in the metafile
by whoever measures them, and are kept.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest import mock

import mmvisreason  # noqa: F401

# isort: split
import numpy as np
import torch
import yaml
from mmengine import Config
from mmengine.dataset import pseudo_collate
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from mmvisreason.apis import init_model
from mmvisreason.catalog import CONFIG_DIR, shipped_configs
from mmvisreason.config.loading import load_config
from mmvisreason.inference.preprocessing import Loader
from mmvisreason.models.ivr import IVRRoIHead, RegionClassifier
from mmvisreason.models.ivr.roi_head import Context
from mmvisreason.models.rcnn.batch import Frames, Proposals
from mmvisreason.models.rcnn.mask_branch import own_class_logits
from mmvisreason.ops.pyramid import Pyramid

COLLECTIONS = {  # By folder: the name, and the arXiv number of the paper that it starts from.
    "acnet": ("ACNet", "1909.11378"),
    "aognet": ("AOGNet", "1711.05847"),
    "ivr": ("IVR", "1803.11189"),
    "resnet": ("ResNet baselines", "1512.03385"),
    "rla": ("RLA", "2110.11852"),
    "vsram": ("VSRAM", "1406.6247"),
}
IMAGE = np.zeros((600, 1000, 3), np.uint8)
REGIONS = np.tile(np.array([100, 100, 300, 300], np.float32), (20, 1))
_HEADER = "# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.\n"


def _run_two_stages(model: Any, inputs: Tensor, meta: dict[str, Any]) -> None:
    """Run each part on as many RoIs as the config allows. Choosing them would need real values."""
    head, limits = model.roi_head, model.test_cfg

    def crops(extractor: Any, count: int) -> Tensor:
        return inputs.new_zeros(count, extractor.out_channels, *extractor.roi_layers[0].output_size)

    levels = model.extract_feat(inputs)
    model.rpn_head(levels)
    pooled = crops(head.bbox_roi_extractor, limits.rpn.max_per_img)
    vectors = head.shared_features(pooled)
    logits, _ = head.bbox_head.fc_cls(vectors), head.bbox_head.fc_reg(vectors)
    if isinstance(head, IVRRoIHead):
        outputs = dict(bbox_feats=pooled, shared_feats=vectors, cls_score=logits)
        boxes, size = inputs.new_zeros(1, len(pooled), 4), head.context_size
        slots = Proposals(boxes[:, :size], boxes[:, :size, 0] == 0)
        context = Context(slots, {key: value[:size] for key, value in outputs.items()})
        head.reason(Pyramid(levels), context, boxes, outputs, Frames.of([meta], inputs.device))
    if head.with_mask:
        pooled = crops(head.mask_roi_extractor, limits.rcnn.max_per_img)
        own_class_logits(head.mask_head, pooled, pooled.new_zeros(len(pooled), dtype=torch.long))


@torch.no_grad()
def measure(cfg: Config) -> dict[str, Any]:
    """Count parameters, and the multiply-adds of convolutions and matrix products for ``IMAGE``."""
    with torch.device("meta"):
        model: Any = init_model(cfg, None, "meta").requires_grad_(False)
    find_boxes = (lambda *_: REGIONS) if isinstance(model, RegionClassifier) else None
    sample = Loader(cfg.test_dataloader.dataset.pipeline)((0, IMAGE), find_boxes).sample
    data = model.data_preprocessor(pseudo_collate([sample]))
    inputs, samples = data["inputs"], data["data_samples"]
    # The meta device has no autocast to turn off.
    with mock.patch("torch.autocast"), FlopCounterMode(display=False) as counter:
        if hasattr(model, "roi_head"):
            _run_two_stages(model, inputs, samples[0].metainfo)
        else:
            model(inputs, samples, mode="tensor")
    return {
        "Parameters": sum(parameter.numel() for parameter in model.parameters()),
        "FLOPs": counter.get_total_flops() // 2,
        "Input Size": "x".join(map(str, inputs.shape[1:])),
    }


def _describe(path: Path) -> dict[str, Any]:
    cfg = load_config(path)
    lengths = dict(Epochs="max_epochs", Iterations="max_iters")
    recipe = {name: cfg.train_cfg[key] for name, key in lengths.items() if key in cfg.train_cfg}
    return {
        "Name": path.stem,
        "In Collection": COLLECTIONS[path.parent.name][0],
        "Config": path.relative_to(CONFIG_DIR.parent).as_posix(),
        "Metadata": measure(cfg) | recipe | {"Batch Size": cfg.auto_scale_lr.base_batch_size},
    }


def _write(path: Path, content: dict[str, Any]) -> None:
    path.write_text(_HEADER + yaml.safe_dump(content, sort_keys=False), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", help="measure only these, and new ones")
    chosen = parser.parse_args().configs
    earlier = (yaml.safe_load(file.read_bytes()) for file in CONFIG_DIR.glob("*/metafile.yml"))
    known = {model["Name"]: model for metafile in earlier for model in metafile["Models"]}
    folders = defaultdict(list)
    for path in shipped_configs().values():
        folders[path.parent.name].append(path)
    for folder, paths in folders.items():
        due = [
            path for path in paths if not chosen or path.stem in chosen or path.stem not in known
        ]
        models = [known.get(p.stem, {}) | (_describe(p) if p in due else {}) for p in paths]
        name, number = COLLECTIONS[folder]
        paper = dict(URL=f"https://arxiv.org/abs/{number}")
        collection = dict(Name=name, Paper=paper, README=f"configs/{folder}/README.md")
        _write(CONFIG_DIR / folder / "metafile.yml", dict(Collections=[collection], Models=models))
    imports = [f"configs/{folder}/metafile.yml" for folder in folders]
    _write(CONFIG_DIR.parent / "model-index.yml", dict(Import=imports))


if __name__ == "__main__":
    main()
