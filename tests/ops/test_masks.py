import numpy as np
import pytest
import torch
from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask
from mmdet.structures.mask import BitmapMasks, PolygonMasks
from pycocotools import mask as coco_mask
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.ops import mask_targets
from mmvisreason.ops.paste import paste_bitmaps, paste_rles
from mmvisreason.ops.rect_masks import RectMasks, rectangles_of
from tests.forms import device  # noqa: F401

HEIGHT, WIDTH = 61, 83


def blobs(count, height, width):
    torch.manual_seed(0)
    coarse = torch.randn(count, 1, 6, 6) * 4
    return F.interpolate(coarse, (height, width), mode="bicubic")[:, 0].sigmoid()


def both_forms():
    bitmaps = (blobs(8, HEIGHT, WIDTH) > 0.5).byte().numpy()
    bitmaps[0], bitmaps[1], bitmaps[2] = (
        0,
        1,
        np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.5,
    )
    stock = BitmapMasks(bitmaps, HEIGHT, WIDTH)
    return RectMasks.from_rects(rectangles_of(stock), HEIGHT, WIDTH), stock


def random_boxes(count):
    low = torch.rand(count, 2) * torch.tensor([WIDTH, HEIGHT]) * 1.2 - 15
    boxes = torch.cat([low, low + torch.rand(count, 2) * 70], dim=1)
    boxes[0] = torch.tensor([0, 0, WIDTH, HEIGHT])
    return boxes.clamp(min=0).minimum(torch.tensor([WIDTH, HEIGHT] * 2))


@pytest.mark.parametrize(
    ("method", "argument"),
    [
        *(("resize", shape) for shape in [(122, 166), (17, 200), (100, 31), (183, 581)]),
        *(("flip", direction) for direction in ["horizontal", "vertical", "diagonal"]),
        ("rescale", (1333, 800)),
        ("pad", (64, 96)),
        ("crop", np.array([10, -4, 200, 40])),
        ("__getitem__", 3),
        ("__getitem__", np.arange(8) % 3 == 0),
        ("__getitem__", np.array([], int)),
    ],
)
def test_geometry_equals_bitmaps_without_drawing(method, argument):
    ours, stock = (getattr(masks, method)(argument) for masks in both_forms())
    assert not ours.rasterised
    assert np.array_equal(ours.masks, stock.masks)


def test_edits_to_the_drawn_bitmaps_are_kept():
    ours, stock = both_forms()
    for masks in (ours, stock):
        masks.masks[:, 5:30, 9:40] = 0
    assert np.array_equal(ours[1:].flip().masks, stock[1:].flip().masks)
    assert np.array_equal(ours.flip().masks, stock.flip().masks)


def test_polygon_masks_are_refused():
    with pytest.raises(InputError, match="LoadInstances"):
        rectangles_of(PolygonMasks([], 4, 4))


@pytest.mark.parametrize(("size", "spare"), [(28, 0), (5, 70)])
def test_coverage_is_roi_align_of_the_bitmaps(monkeypatch, size, spare, device):
    monkeypatch.setattr(mask_targets, "_BLOCKS_AT_ONCE", 200)
    ours, stock = both_forms()
    boxes, owners = random_boxes(100), torch.randint(8, (100,))
    expected = stock.crop_and_resize(boxes, (size, size), owners, binarize=False).masks
    edges, spans = mask_targets.MaskBlocks.of(ours.rects, [(WIDTH, HEIGHT)] * 8)
    blocks = int(spans[owners, 1].sum()) + spare
    tensors = (x.to(device) for x in (edges, spans[owners], boxes))
    with torch.autocast(device.type):
        found = mask_targets.mask_coverage(*tensors, size, blocks)
    assert np.abs(found.cpu().numpy() - expected).max() < 1e-4


@pytest.mark.parametrize("threshold", [0.5, 0.1, 0.9])
def test_pasting_is_mmdets_in_both_formats(threshold):
    masks, boxes = blobs(80, 28, 28), random_boxes(80)
    masks[0], masks[1], masks[2] = 0.99, 0, torch.rand(28, 28)
    assert (boxes[:, 2:] == boxes[:, :2]).any(0).all()  # Some have no width, some no height.
    with torch.autocast("cpu"):
        bitmaps = paste_bitmaps(masks, boxes, HEIGHT, WIDTH, threshold)
        rles = paste_rles(masks, boxes, HEIGHT, WIDTH, threshold)
    decoded = coco_mask.decode(rles)
    assert rles == coco_mask.encode(decoded)
    for i in range(len(masks)):
        values, window = _do_paste_mask(masks[i, None, None], boxes[i, None], HEIGHT, WIDTH)
        expected = torch.zeros(HEIGHT, WIDTH)
        expected[window] = values[0]
        clear = (expected - threshold).abs() > 1e-5
        for found in (bitmaps[i], torch.tensor(decoded[..., i]).bool()):
            assert torch.equal(found[clear], expected[clear] >= threshold)
