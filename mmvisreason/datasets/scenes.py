"""Generated scenes of shapes with exact masks, for runs that need no data and no network."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from hotcoco import mask as mask_tools

from mmvisreason.files import write_json

# The radius of each corner, as a fraction of the shape's. Colour says nothing about the class.
SHAPES = {"disc": [1.0] * 32, "triangle": [1.0] * 3, "star": [1.0, 0.45] * 5}
_MAX_OBJECTS = 4
_MAX_COVERED = 0.1  # How much of a new shape may lie on earlier ones.

Scene = tuple[np.ndarray, list[tuple[int, np.ndarray]]]
"""An (H, W, 3) uint8 image, and each object's label and visible (H, W) mask."""


def _shape_mask(
    rng: np.random.Generator, corners: list[float], height: int, width: int
) -> np.ndarray:
    radius = rng.uniform(0.13, 0.26) * min(height, width)
    centre = rng.uniform(radius, [width - radius, height - radius])
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(corners), endpoint=False)
    points = centre + radius * (np.stack([np.cos(angles), np.sin(angles)]) * corners).T
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [points.round().astype(np.int32)], 1)
    return mask.astype(bool)


def draw_scene(rng: np.random.Generator, height: int, width: int) -> Scene:
    """Return up to four shapes on a mottled ground."""
    image = cv2.resize(rng.uniform(20, 110, (4, 4, 3)), (width, height))
    objects: list[tuple[int, np.ndarray]] = []
    taken = np.zeros((height, width), bool)
    for label in rng.integers(len(SHAPES), size=_MAX_OBJECTS).tolist():
        mask = _shape_mask(rng, list(SHAPES.values())[label], height, width)
        if taken[mask].mean() <= _MAX_COVERED:
            mask &= ~taken
            taken |= mask
            image[mask] = rng.permutation([rng.uniform(190, 255), *rng.uniform(30, 255, 2)])
            objects.append((label, mask))
    return (image + rng.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8), objects


def write_scenes(
    root: Path, split: str, count: int, seed: int, size: tuple[int, int] = (96, 128)
) -> None:
    """Write ``count`` scenes of ``size`` (height, width) as one split of a COCO-format folder."""
    rng = np.random.default_rng(seed)
    write_split(root, split, (draw_scene(rng, *size) for _ in range(count)), SHAPES)


def write_split(root: Path, split: str, scenes: Iterable[Scene], classes: Iterable[str]) -> None:
    """Write any scenes, whose labels count through ``classes``."""
    (root / split).mkdir(parents=True, exist_ok=True)
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, (image, objects) in enumerate(scenes, 1):
        name, size = f"{image_id:05}.png", image.shape
        (root / split / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
        images.append(dict(id=image_id, file_name=name, height=size[0], width=size[1]))
        for label, mask in objects:
            rle = mask_tools.encode(np.asfortranarray(mask))
            annotations.append(
                dict(
                    id=len(annotations) + 1,
                    image_id=image_id,
                    category_id=label + 1,
                    bbox=mask_tools.toBbox(rle).tolist(),
                    area=int(mask.sum()),
                    iscrowd=0,
                    segmentation=dict(rle, counts=rle["counts"].decode()),
                )
            )
    categories = [dict(id=index + 1, name=name) for index, name in enumerate(classes)]
    document = dict(images=images, annotations=annotations, categories=categories)
    write_json(root / "annotations" / f"instances_{split}.json", document)
