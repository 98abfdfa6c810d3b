"""Find boxes and masks that parse, but are not in COCO's form: they would score wrongly."""

from collections.abc import Sequence

import numpy as np
from hotcoco import mask as mask_tools

from mmvisreason.coco.annotations import CocoFile
from mmvisreason.problems import fault, warn

_STRAY_SHARE = 0.1  # More than stray clicks: the exporter has written something else there.
_FEWEST_AS_EVIDENCE = 5
_SLACK = 1.5  # Pixels of rounding.
_SAMPLE = 1_000
_MIN_IOU = 0.25


def overhangs(file: CocoFile, corners: np.ndarray) -> np.ndarray:
    """Mark which of the objects' (N, 4) x1, y1, x2, y2 reach out of their image."""
    beyond = corners[:, 2:] > file.sizes[file.image_of, ::-1] + _SLACK
    return np.asarray((beyond | (corners[:, :2] < -_SLACK)).any(1))


def corners_of(file: CocoFile) -> np.ndarray:
    """Return the boxes as (N, 4) x1, y1, x2, y2."""
    return np.hstack([file.boxes[:, :2], file.boxes[:, :2] + file.boxes[:, 2:]])


def check_box_form(file: CocoFile) -> None:
    """Refuse a file whose boxes all make sense in another convention, and not in COCO's."""
    boxes, form = file.boxes, None
    first, second = boxes[:, :2], boxes[:, 2:]
    outside = np.flatnonzero(overhangs(file, corners_of(file)))
    if 0 < boxes.max(initial=0) <= _SLACK:
        form, outside = "fractions of the image", np.arange(len(boxes))
    elif len(outside) >= max(_FEWEST_AS_EVIDENCE, _STRAY_SHARE * len(boxes)):
        if (second >= first).all() and not overhangs(file, boxes).any():
            form = "[x1, y1, x2, y2]"
        elif not overhangs(file, np.hstack([first - second / 2, first + second / 2])).any():
            form = "[centre x, centre y, width, height]"
    if form:
        example = f"{file.describe(outside[0])} has the bbox {boxes[outside[0]].tolist()}"
        fix = "Write [x, y, width, height] in pixels, from the top left corner"
        fault(file.path, f"its boxes seem to be {form}", fix, [example])


def _extent(file: CocoFile, item: int) -> Sequence[float] | None:
    """Return x, y, width and height of an object's mask, if that is sound and not empty."""
    try:
        mask = file.segmentation(item)
    except ValueError:
        return None
    if not mask:
        return None
    if isinstance(mask, dict):
        return mask_tools.toBbox(file.rle(item)).tolist()
    points = [value for polygon in mask for value in polygon]
    x, y = min(points[0::2]), min(points[1::2])
    return x, y, max(points[0::2]) - x, max(points[1::2]) - y


def astray_masks(file: CocoFile, items: Sequence[int]) -> list[str]:
    """Describe those of ``items`` whose mask lies elsewhere than their box."""
    extents = {item: extent for item in items if (extent := _extent(file, item)) is not None}
    pairs = np.stack([np.reshape(list(extents.values()), (-1, 4)), file.boxes[list(extents)]])
    low, high = pairs[..., :2] - _SLACK, pairs[..., :2] + pairs[..., 2:] + _SLACK
    shared = (high.min(0) - low.max(0)).clip(min=0).prod(1)
    astray = shared < _MIN_IOU * ((high - low).prod(2).sum(0) - shared)
    return [
        f"{file.describe(item)} has the bbox {box.tolist()} and a mask at {at.round(2).tolist()}"
        for item, at, box, bad in zip(extents, *pairs, astray, strict=True)
        if bad
    ]


def check_masks(file: CocoFile, items: Sequence[int]) -> None:
    """Require a sound mask on each of ``items``, for a model or a score that needs them."""
    absent: list[str] = []
    flat: list[str] = []
    malformed = []
    for item in items:
        try:
            if not (mask := file.segmentation(item)):
                (absent if mask is None else flat).append(file.describe(item))
        except ValueError as error:
            malformed.append(f"the `segmentation` of {file.describe(item)} {error}")
    if absent:
        fix = (
            "Add masks to all objects, or work with boxes alone, as the faster_rcnn configs and "
            "`--metric bbox` do"
        )
        fault(file.path, f"{len(absent)} objects have no `segmentation`", fix, absent)
    polygons = "Write each as [[x1, y1, x2, y2, x3, y3, ...]] in pixels, or as an RLE of its image"
    if malformed:
        fault(file.path, f"{len(malformed)} masks are malformed", polygons, malformed)
    if flat:
        what = f"{len(flat)} objects have no polygon of three points"
        if len(flat) > _STRAY_SHARE * len(items):
            fault(file.path, what, polygons, flat)
        else:
            warn(file.path, what, "They are not trained on, and no mask can match them", flat)
    sample = items[:: len(items) // _SAMPLE + 1]
    if len(astray := astray_masks(file, sample)) > max(len(sample) / 2, _FEWEST_AS_EVIDENCE):
        fix = "Write both in pixels, and the box as [x, y, width, height]"
        fault(file.path, "most masks lie elsewhere than their box", fix, astray[:1])
