import numpy as np
import pytest
import torch
from mmdet.models.task_modules import RandomSampler
from pycocotools import mask as coco_mask
from torch.testing import assert_close

from mmvisreason.ops import sample
from tests.forms import device  # noqa: F401
from tests.models.rcnn.support import as_it_runs, build, random_batch, small_config, step, twins

VARIANT = {
    "train_cfg.rpn": dict(allowed_border=4, pos_weight=2.0, assigner=dict(ignore_iof_thr=0.5)),
    "train_cfg.rcnn": dict(pos_weight=3.0, soft_mask_target=True),
    "train_cfg.rcnn.assigner.ignore_iof_thr": 0.5,
    "rpn_head.loss_bbox": dict(type="SmoothL1Loss", beta=0.1),
    "roi_head.bbox_head": dict(
        type="Shared4Conv1FCBBoxHead", conv_out_channels=8, reg_class_agnostic=True
    ),
    "roi_head.bbox_roi_extractor.roi_layer.sampling_ratio": 2,
    "roi_head.mask_head": dict(
        class_agnostic=True, loss_mask=dict(type="CrossEntropyLoss", use_mask=True, loss_weight=2.0)
    ),
    "data_preprocessor": dict(pad_size_divisor=1, valid_size_divisor=None, pad_mask=False),
}
UNFILLED = {"train_cfg.rcnn.sampler.num": 160}


@pytest.fixture
def same_samples(monkeypatch):
    """Make both samplers take the first candidates."""

    def descending(matches):
        return torch.linspace(0.9, 0, matches.shape[1], device=matches.device).expand(matches.shape)

    monkeypatch.setattr(sample, "random_keys", descending)
    monkeypatch.setattr(RandomSampler, "random_choice", lambda self, pool, count: pool[:count])


@pytest.mark.parametrize(
    ("masks", "objects", "changes", "keep"),
    [
        (False, (3, 7), None, None),
        (True, (3, 0, 12), None, None),
        (True, (0, 0), None, None),
        (True, (4, 2, 0), VARIANT, None),
        (True, (4, 2), UNFILLED, None),
        (True, (3, 5), None, ["rpn_head"]),
        (True, (3, 5), None, ["roi_head"]),
        (True, (3, 5), None, ["neck", "data_preprocessor"]),
    ],
)
def test_losses_and_gradients(same_samples, masks, objects, changes, keep, device):
    ours, stock = twins(small_config(masks, changes), keep)
    ours.to(device)
    found, expected = step(ours, random_batch(objects)), step(stock, random_batch(objects))
    assert_close(dict(found), dict(expected), rtol=1e-4, atol=1e-6, check_device=False)
    for (name, a), b in zip(ours.named_parameters(), stock.parameters(), strict=True):
        assert (a.grad.cpu() - b.grad).norm() <= 1e-4 * b.grad.norm() + 1e-9, name


def predict(model, rescale=True):
    with torch.no_grad(), as_it_runs(model.eval()):
        batch = model.data_preprocessor(random_batch((1, 1, 1)))
        return [s.pred_instances.cpu() for s in model.predict(*batch.values(), rescale=rescale)]


@pytest.mark.parametrize(
    ("masks", "rescale", "changes", "keep"),
    [
        (False, True, None, None),
        (False, True, {"test_cfg.rcnn.nms.iou_threshold": 0.01}, None),
        (False, False, {"test_cfg.rcnn.max_per_img": -1, "test_cfg.rpn.min_bbox_size": 20}, None),
        (True, True, None, None),
        (True, False, VARIANT, None),
        (True, True, None, ["rpn_head"]),
        (True, True, None, ["roi_head"]),
    ],
)
def test_detections_and_masks(masks, rescale, changes, keep, device):
    ours, stock = twins(small_config(masks, changes), keep)
    ours.to(device)
    for found, expected in zip(predict(ours, rescale), predict(stock, rescale), strict=True):
        assert len(expected) > 2
        assert_close(found.labels, expected.labels)
        assert_close(found.scores, expected.scores, rtol=1e-4, atol=1e-5)
        assert_close(found.bboxes, expected.bboxes, rtol=1e-4, atol=1e-3)
        if masks:
            assert found.masks.dtype == torch.bool
            assert (found.masks != expected.masks).float().mean() < 1e-5


def test_rle_masks_are_the_bitmaps():
    bitmaps = predict(build(small_config()))
    encoded = predict(build(small_config(changes={"test_cfg.rcnn.mask_format": "rle"})))
    assert any(image.masks.any() for image in bitmaps)
    for dense, runs in zip(bitmaps, encoded, strict=True):
        assert runs.masks == coco_mask.encode(
            np.asfortranarray(dense.masks.permute(1, 2, 0).byte())
        )


@pytest.mark.parametrize("mask_format", ["bitmap", "rle"])
@pytest.mark.parametrize(
    "change", [{"test_cfg.rcnn.score_thr": 1}, {"test_cfg.rpn.min_bbox_size": 999}]
)
def test_no_detections(mask_format, change, device):
    model = build(small_config(changes={"test_cfg.rcnn.mask_format": mask_format, **change}))
    for image in predict(model.to(device)):
        assert image.bboxes.shape == (0, 4)
        assert len(image.masks) == 0


@pytest.mark.parametrize("training", [False, True])
def test_preprocessor(training):
    ours, stock = (
        m.data_preprocessor(random_batch((2, 0)), training) for m in twins(small_config())
    )
    assert torch.equal(ours["inputs"], stock["inputs"])
    assert ours["inputs"].is_contiguous(memory_format=torch.channels_last)
    for a, b in zip(ours["data_samples"], stock["data_samples"], strict=True):
        assert a.metainfo == b.metainfo
        assert np.array_equal(a.gt_instances.masks.masks, b.gt_instances.masks.masks)


def test_coarser_padding_trains_the_same_anchors():
    padding = dict(pad_size_divisor=128, valid_size_divisor=32)
    model = build(small_config(changes={"data_preprocessor": padding}))
    batch = model.data_preprocessor(random_batch((1, 1)), training=True)
    assert batch["inputs"].shape == (2, 3, 128, 256)
    assert [image.pad_shape for image in batch["data_samples"]] == [(128, 160), (96, 192)]
    assert model.data_preprocessor(random_batch((1, 1)))["inputs"].shape == (2, 3, 128, 192)


def test_a_batch_is_padded_to_the_smallest_canvas_that_holds_it():
    preprocessor = build(small_config()).data_preprocessor
    preprocessor.canvases = [(256, 256), (128, 160), (160, 192)]
    assert preprocessor(random_batch((1, 1)), True)["inputs"].shape[2:] == (160, 192)
    assert preprocessor(random_batch((1, 1)), False)["inputs"].shape[2:] == (128, 192)
    assert preprocessor(random_batch([1], [(20, 300)]), True)["inputs"].shape[2:] == (32, 320)


@pytest.mark.parametrize(
    "layer",
    [
        *("neck.fpn_convs.0.conv", "rpn_head.rpn_conv", "rpn_head.rpn_reg"),
        *("roi_head.bbox_head.shared_fcs.0", "roi_head.mask_head.upsample"),
        "roi_head.mask_head.conv_logits",
    ],
)
def test_a_hooked_layer_acts_as_in_stock(same_samples, layer):
    models = twins(small_config())
    for model in models:
        model.get_submodule(layer).register_forward_hook(lambda _, __, y: y * 0.5)
    found, expected = (step(model, random_batch((3, 5))) for model in models)
    assert_close(dict(found), dict(expected), rtol=1e-4, atol=1e-6)
    for a, b in zip(*(model.parameters() for model in models), strict=True):
        assert (a.grad - b.grad).norm() <= 1e-4 * b.grad.norm() + 1e-9
