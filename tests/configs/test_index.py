"""The model index. `python -m tools.write_model_index` brings it up to date."""

import cv2
import modelindex
import pytest
import torch
from mmdet.apis import inference_detector
from torch.utils.flop_counter import FlopCounterMode

from mmvisreason import apis
from mmvisreason.catalog import shipped_configs
from mmvisreason.config.loading import load_config
from tests.runs import CONFIG, ROOT
from tools.write_model_index import IMAGE, measure


@pytest.fixture(scope="module")
def index():
    """It is read from where MIM looks in an installed package."""
    models = modelindex.load(str(ROOT / "mmvisreason/.mim/model-index.yml")).models
    return {model.name: model for model in models}


def test_it_covers_every_shipped_config(index):
    listed = {name: (ROOT / model.config).resolve() for name, model in index.items()}
    assert listed == shipped_configs()
    assert all(model.metadata.flops > 0 for model in index.values())


def test_resnet50_detectors_have_torchvisions_parameters(index):
    """But for the class layers' background rows, which mmdet lacks."""
    from torchvision.models import detection

    with torch.device("meta"):
        peer = detection.fasterrcnn_resnet50_fpn(weights_backbone=None, num_classes=81)
    count = sum(parameter.numel() for parameter in peer.parameters()) - 4 * 1025
    assert index["faster_rcnn_r50_coco"].metadata.parameters == count


def test_the_parts_add_up_to_a_real_prediction(index):
    options = {"model.test_cfg.rcnn.score_thr": 0.0, "model.test_cfg.rpn.nms.iou_threshold": 0.99}
    cfg = load_config(CONFIG, options | {"model.test_cfg.rcnn.nms.iou_threshold": 0.99})
    model = apis.init_model(cfg)
    model.roi_head.test_cfg.mask_format = "rle"  # Pasting bitmaps takes matrix products.
    with FlopCounterMode(display=False) as counter:
        found = inference_detector(model, cv2.randu(IMAGE.copy(), 0, 255)).pred_instances
    assert len(found) == 100
    assert index[CONFIG].metadata.flops == measure(cfg)["FLOPs"]
    assert index[CONFIG].metadata.flops == pytest.approx(counter.get_total_flops() / 2, rel=0.02)
