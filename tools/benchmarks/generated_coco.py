"""Write a COCO-format folder with the counts and the file size of COCO 2017, or a multiple."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np
from mmdet.datasets import CocoDataset

COUNTS = {"train2017": (118_287, 860_001), "val2017": (5_000, 36_781)}  # Images and objects.
_SIZES = [(480, 640), (640, 480), (427, 640), (640, 640)]
_SHAPES = 2_000
_LINKS_TO_A_FILE = 10_000


def _shape(rng: np.random.Generator, simple: bool) -> str:
    """Return the JSON members of a polygon that fits any of the sizes."""
    radius = rng.uniform(5, 150)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 4 if simple else rng.integers(8, 44)))
    points = rng.uniform(radius, 427 - radius, 2) + radius * np.c_[np.cos(angles), np.sin(angles)]
    box = [*points.min(0), *np.ptp(points, axis=0)]
    members = dict(
        segmentation=[points.round(2).ravel().tolist()],
        area=cv2.contourArea(points.astype(np.float32)),
        iscrowd=0,
        bbox=np.round(box, 2).tolist(),
    )
    return json.dumps(members)[1:-1]


def _write_list(file: TextIO, key: str, records: Iterable[str]) -> None:
    file.write(f', "{key}": [')
    file.writelines(f"{',' * bool(at)}{{{record}}}" for at, record in enumerate(records))
    file.write("]")


def _write_images(folder: Path, count: int, rng: np.random.Generator) -> Iterable[str]:
    """Yield each image's record. Most of the files are hard links."""
    folder.mkdir(parents=True)
    for at in range(count):
        path = f"{folder}/{at:012}.jpg"
        if at % min(_LINKS_TO_A_FILE, count // len(_SIZES)) == 0:
            (height, width), first = _SIZES[rng.integers(len(_SIZES))], path
            cv2.imwrite(
                path, cv2.resize(rng.integers(0, 255, (60, 80, 3), np.uint8), (width, height))
            )
        else:
            os.link(first, path)
        yield f'"id": {at}, "file_name": "{at:012}.jpg", "height": {height}, "width": {width}'


def write_coco(root: Path, scale: int, simple: bool) -> None:
    """Write both splits, with ``scale`` times as many images and objects as COCO.

    ``simple`` polygons have four points, which makes the files a third as large.
    """
    rng = np.random.default_rng(0)
    shapes = [_shape(rng, simple) for _ in range(_SHAPES)]
    names = CocoDataset.METAINFO["classes"]
    (root / "annotations").mkdir(parents=True)
    for split, counts in COUNTS.items():
        images, objects = (scale * count for count in counts)
        draws = rng.integers([images, len(names), _SHAPES], size=(objects, 3)).T.tolist()
        with (root / "annotations" / f"instances_{split}.json").open("w") as file:
            file.write('{"info": {}')
            _write_list(file, "images", _write_images(root / split, images, rng))
            records = (
                f'{shapes[shape]}, "image_id": {image}, "category_id": {label + 1}, "id": {at}'
                for at, (image, label, shape) in enumerate(zip(*draws, strict=True), 1)
            )
            _write_list(file, "annotations", records)
            categories = (f'"id": {at}, "name": "{name}"' for at, name in enumerate(names, 1))
            _write_list(file, "categories", categories)
            file.write("}")
