"""Small detectors from the shipped bases, their stock twins, and random batches."""

import copy
from contextlib import nullcontext

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine import Config, DefaultScope
from mmengine.structures import InstanceData

from mmvisreason.catalog import CONFIG_DIR
from mmvisreason.models.acceleration import accelerated

STOCK = {
    "data_preprocessor": "DetDataPreprocessor",
    "neck": "FPN",
    "rpn_head": "RPNHead",
    "roi_head": "StandardRoIHead",
}
CLASSES = 5


def small_config(masks=True, changes=None):
    cfg = Config.fromfile(CONFIG_DIR / f"_base_/models/{'mask' if masks else 'faster'}_rcnn.py")
    # Under 16 channels, oneDNN can crash on the strided shortcuts in channels-last.
    cfg.model.backbone = dict(type="ResNet", depth=18, base_channels=16, norm_eval=True)
    narrow = {
        "neck": dict(in_channels=[16, 32, 64, 128], out_channels=8),
        "rpn_head": dict(in_channels=8, feat_channels=8),
        "roi_head.bbox_roi_extractor": dict(out_channels=8, finest_scale=14),
        "roi_head.bbox_head": dict(in_channels=8, fc_out_channels=16, num_classes=CLASSES),
        "train_cfg.rpn.sampler.num": 32,
        "train_cfg.rpn_proposal": dict(nms_pre=200, max_per_img=100),
        "train_cfg.rcnn.sampler.num": 32,
        "test_cfg.rpn": dict(nms_pre=100, max_per_img=100),
        "test_cfg.rcnn.max_per_img": 10,
    }
    if masks:
        narrow["roi_head.mask_roi_extractor"] = dict(out_channels=8, finest_scale=14)
        narrow["roi_head.mask_head"] = dict(in_channels=8, conv_out_channels=8, num_classes=CLASSES)
    for options in (narrow, changes or {}):
        cfg.merge_from_dict({f"model.{key}": value for key, value in options.items()})
    return cfg.model


def as_stock(cfg, keep=()):
    cfg = copy.deepcopy(cfg)
    cfg.type = "TwoStageDetector"
    for part, name in STOCK.items():
        if part not in keep:
            cfg[part].type = name
    if "data_preprocessor" not in keep:
        cfg.data_preprocessor.pop("valid_size_divisor")
    return cfg


def build(cfg, seed=0):
    """Build with weights large enough to keep scores apart and masks crisp."""
    torch.manual_seed(seed)
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(copy.deepcopy(cfg))
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
            gain = 0.05 if "_reg" in name else 1 if "roi_head" in name else 0.6
            torch.nn.init.kaiming_normal_(parameter)
            parameter.data *= gain
    return model.train()


def twins(cfg, keep=None):
    """Return our detector, or a stock one with our parts in `keep`, and its stock twin."""
    ours = build(cfg if keep is None else as_stock(cfg, keep))
    stock = build(as_stock(cfg), seed=1)
    stock.load_state_dict(ours.state_dict())
    return ours.to(memory_format=torch.channels_last), stock


def random_boxes(rng, count, height, width):
    low = rng.uniform(0, 0.7, (count, 2))
    high = np.minimum(low + rng.uniform(0.08, 0.7, (count, 2)), 1)
    return torch.tensor(np.hstack([low, high]) * [width, height, width, height]).float()


def random_batch(objects, shapes=((120, 150), (90, 170)), seed=0):
    """Return what a loader would: one image for each number of `objects`."""
    rng = np.random.default_rng(seed)
    inputs, samples = [], []
    for i, count in enumerate(objects):
        height, width = shapes[i % len(shapes)]
        boxes = random_boxes(rng, count, height, width)
        y, x = np.mgrid[:height, :width]
        ellipses = [
            ((2 * x - x0 - x1) / (x1 - x0)) ** 2 + ((2 * y - y0 - y1) / (y1 - y0)) ** 2 < 1.2
            for x0, y0, x1, y1 in boxes.tolist()
        ]
        original = (height * 2 // 3, width * 3 // 4)
        meta = dict(
            img_shape=(height, width),
            ori_shape=original,
            scale_factor=(width / original[1], height / original[0]),
        )
        truth = InstanceData(
            bboxes=boxes,
            labels=torch.tensor(rng.integers(CLASSES, size=count)),
            masks=BitmapMasks([mask.astype(np.uint8) for mask in ellipses], height, width),
        )
        crowds = InstanceData(bboxes=random_boxes(rng, 1, height, width))
        samples.append(DetDataSample(metainfo=meta, gt_instances=truth, ignored_instances=crowds))
        inputs.append(torch.tensor(rng.integers(256, size=(3, height, width), dtype=np.uint8)))
    return {"inputs": inputs, "data_samples": samples}


def as_it_runs(model):
    """Accelerate our models, as the commands do, and leave mmdet's detector as it is."""
    return nullcontext() if type(model).__name__ == "TwoStageDetector" else accelerated(model)


def step(model, batch):
    """Run the forward and backward pass, and return each logged term."""
    with as_it_runs(model):
        losses = model(**model.data_preprocessor(batch, training=True), mode="loss")
    total, terms = model.parse_losses(losses)
    total.backward()
    return terms
