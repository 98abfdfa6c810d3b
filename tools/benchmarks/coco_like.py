"""Write a small COCO-format folder whose images and objects cost as much to train on as COCO's."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
import cv2
import numpy as np
from mmdet.datasets import CocoDataset

SIZES = ((427, 640), (480, 640), (640, 427), (640, 480))  # Heights and widths that COCO has often.
_CLASSES = CocoDataset.METAINFO["classes"]  # Stock mmdet reads only the classes that it knows.
_MEAN_OBJECTS, _MAX_OBJECTS = 7.3, 40
_CORNERS = 24


def _object(rng: np.random.Generator, height: int, width: int) -> dict[str, Any]:
    """Return a ragged ellipse of any size from 12 pixels to most of the image."""
    size = np.exp(rng.uniform(np.log(12), np.log(0.9 * min(height, width))))
    radii = size / 2 * rng.uniform(0.5, 1, 2)
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    outline = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.8, 1, (_CORNERS, 1))
    points = (rng.uniform(radii, [width, height] - radii) + radii * outline).round(2)
    return dict(
        category_id=int(rng.integers(len(_CLASSES))) + 1,
        segmentation=[points.ravel().tolist()],
        bbox=[*points.min(0), *np.ptp(points, axis=0)],
        area=cv2.contourArea(points.astype(np.float32)),
        iscrowd=0,
    )


def write_split(
    root: Path, split: str, count: int, distinct: int, sizes: Sequence[tuple[int, int]] = SIZES
) -> None:
    """Write ``count`` images, which repeat after the first ``distinct``, with their objects."""
    rng = np.random.default_rng(list(split.encode()))
    (root / split).mkdir(parents=True)
    originals, images, objects = [], [], []
    for at in range(count):
        path = root / split / f"{at:012}.jpg"
        if at < distinct:
            height, width = rng.choice(sizes).tolist()
            noise = rng.integers(256, size=(height // 4, width // 4, 3), dtype=np.uint8)
            cv2.imwrite(str(path), cv2.resize(noise, (width, height)))
            number = min(rng.geometric(1 / _MEAN_OBJECTS), _MAX_OBJECTS)
            drawn = [_object(rng, height, width) for _ in range(number)]
            originals.append((path, height, width, drawn))
        else:
            original, height, width, drawn = originals[at % distinct]
            os.link(original, path)
        images.append(dict(id=at, file_name=path.name, height=height, width=width))
        objects += [dict(one, image_id=at) for one in drawn]
    document = dict(
        info={},
        images=images,
        annotations=[dict(one, id=number) for number, one in enumerate(objects, 1)],
        categories=[dict(id=at, name=name) for at, name in enumerate(_CLASSES, 1)],
    )
    (root / "annotations").mkdir(exist_ok=True)
    (root / f"annotations/instances_{split}.json").write_text(json.dumps(document))
