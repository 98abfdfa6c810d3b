import json
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from mmcv import rescale_size

from mmvisreason.engine.compiled.shapes import MAX_CANVASES, choose_canvases


def pixels(counts, canvases):
    """Return the padded pixels, and how many batches have no canvas."""
    total = left = 0
    for (height, width), count in counts.items():
        areas = [h * w for h, w in canvases if h >= height and w >= width]
        total, left = total + count * min(areas, default=height * width), left + count * (not areas)
    return total, left


@pytest.mark.parametrize("seed", range(5))
def test_few_shapes_get_about_the_best_canvases(seed):
    rng = np.random.default_rng(seed)
    shapes = {tuple(32 * side for side in rng.integers(20, 42, 2).tolist()) for _ in range(11)}
    counts = {shape: int(rng.integers(20, 60)) for shape in shapes}
    found = choose_canvases(counts)
    tried = [pixels(counts, own) for own in combinations(shapes, MAX_CANVASES)]
    assert len(found) <= MAX_CANVASES and pixels(counts, found)[1] == 0
    assert pixels(counts, found)[0] <= 1.02 * min(total for total, left in tried if not left)


def test_one_shape_gets_one_canvas():
    assert choose_canvases({(96, 128): 5}) == [(96, 128)]


def test_canvases_from_a_sample_suit_other_coco_batches(shared):
    def shapes(split):
        path = shared / f"data/coco_mini/annotations/instances_{split}2017.json"
        sizes = [(one["width"], one["height"]) for one in json.loads(path.read_text())["images"]]
        sizes = np.array([rescale_size(size, (1333, 800))[::-1] for size in sizes])
        groups = sizes[sizes[:, 0] > sizes[:, 1]], sizes[sizes[:, 0] <= sizes[:, 1]]
        rng = np.random.default_rng(0)
        pairs = [rng.choice(group, 2) for group in groups for _ in range(4 * len(group))]
        return Counter(tuple((-(-pair.max(0) // 32) * 32).tolist()) for pair in pairs)

    others = shapes("val")
    padded, left = pixels(others, choose_canvases(shapes("train")))
    assert padded <= 1.08 * pixels(others, [])[0]
    assert left <= 0.03 * others.total()
