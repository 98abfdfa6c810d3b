"""A detector's output for a whole data set, and COCO's result files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy as np

from mmvisreason.coco.annotations import CocoFile
from mmvisreason.coco.records import Result, read_records
from mmvisreason.coco.sections import look_up
from mmvisreason.coco.segmentations import parse_segmentation, to_rle
from mmvisreason.errors import InputError
from mmvisreason.files import replacing


@dataclass
class Detections:
    """N detections, with boxes, masks or both.

    Attributes:
        image_of, category_of: (N,) positions in the truth file.
        scores: (N,) float64.
        boxes: (N, 4) float64 x, y, width and height in pixels.
        masks: N compressed RLEs.
    """

    image_of: np.ndarray
    category_of: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray | None = None
    masks: list[Any] | None = None


def read_results(path: Path, truth: CocoFile, kind: str) -> Detections:
    """Read what a score of ``kind``, bbox or segm, needs from a result file."""
    results = read_records(path, list[Result], "a COCO result file, which is a list of detections")

    def refuse(index: Any, problem: str) -> NoReturn:
        raise InputError(f"{path}: detection [{index}] {problem}.")

    def positions(key: str, index: dict) -> np.ndarray:
        ids = [getattr(result, key) for result in results]
        found = look_up(ids, index)
        for at in np.flatnonzero(found < 0)[:1]:
            refuse(at, f"has {key} {ids[at]!r}, which {truth.path} lacks. Use that file's ids")
        return found

    detections = Detections(
        positions("image_id", truth.image_index),
        positions("category_id", truth.category_index),
        np.array([result.score for result in results], np.float64),
    )
    for at in np.flatnonzero(~np.isfinite(detections.scores))[:1]:
        refuse(at, "has a score that is not finite. Check the model that wrote it")
    boxes = [result.bbox for result in results]
    if None not in boxes:
        detections.boxes = np.array(boxes, np.float64).reshape(-1, 4)
        sound = np.isfinite(detections.boxes).all(1) & (detections.boxes[:, 2:] >= 0).all(1)
        for at in np.flatnonzero(~sound)[:1]:
            refuse(at, f"has the bbox {boxes[at]}. Write [x, y, width, height] in pixels")
    elif kind == "bbox" and any(boxes):
        refuse(boxes.index(None), "has no `bbox`, and others have. Give all of them one")
    if kind == "segm" or detections.boxes is None:
        detections.masks = []
        for at, size in enumerate(truth.sizes[detections.image_of].tolist()):
            try:
                mask = parse_segmentation(results[at].segmentation, *size)
            except ValueError as error:
                refuse(at, f"has a `segmentation` that {error}. Correct it")
            if mask is None:
                refuse(at, f"has no `segmentation`, nor what else `--metric {kind}` could score")
            detections.masks.append(to_rle(mask, *size))
    return detections


def write_results(path: Path, truth: CocoFile, detections: Detections) -> None:
    """Write the masks, or without masks the boxes, as a result file under the truth's ids."""
    if detections.masks is not None:
        key, shapes = "segmentation", detections.masks
    else:
        key, shapes = "bbox", np.asarray(detections.boxes).tolist()
    row = msgspec.defstruct("Row", ["image_id", "category_id", "score", key], gc=False)
    images = [truth.image_ids[at] for at in detections.image_of.tolist()]
    categories = [truth.category_ids[at] for at in detections.category_of.tolist()]
    rows = list(map(row, images, categories, detections.scores.tolist(), shapes))
    with replacing(path) as file:
        file.write(msgspec.json.encode(rows))
