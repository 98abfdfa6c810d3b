"""Paint boxes, masks and captions on an image. Images are uint8, and pictures (H, W, 3) BGR."""

import colorsys
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as mask_tools

from mmvisreason.visualization.lettering import ink, legible

Colour = tuple[int, ...]

MIN_SCORE = 0.5
_MIN_SIDE = 480  # Pixels. Smaller images are enlarged, or the captions would hide them.
_HUE_STEP = 0.381966  # The golden angle keeps any number of neighbours apart.
_RANKS_DRAWN = 3
_CAPTION_ROWS = (0, 1, 2, 3, -1, -2)  # The places that a caption tries, in lines from its own.


def colour(number: int) -> Colour:
    """Return a light BGR colour, on which black text is legible."""
    return tuple(map(int, colorsys.hsv_to_rgb((0.3 + number * _HUE_STEP) % 1, 0.6, 255)))


class Painting:
    """A copy of an image, ``zoom`` times its size, to paint on in the image's own pixels."""

    def __init__(self, image: np.ndarray, zoom: float | None = None) -> None:
        self.zoom = zoom or -(-_MIN_SIDE // max(image.shape[:2]))
        size = [max(1, round(side * self.zoom)) for side in image.shape[1::-1]]
        way = cv2.INTER_AREA if self.zoom < 1 else cv2.INTER_LINEAR
        picture = cv2.resize(image, size, interpolation=way)
        self.picture = picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        self._text_size = max(13, max(size) // 70)
        self._captioned = np.zeros(self.picture.shape[:2], bool)

    def _corners(self, box: Any) -> list[int]:
        limits = np.tile(self.picture.shape[1::-1], 2) - 1
        return np.clip(np.multiply(box, self.zoom).round(), 0, limits).astype(int).tolist()

    def frame(self, box: Any, tint: Colour) -> None:
        """Outline a box of x1, y1, x2, y2."""
        corners = self._corners(box)
        cv2.rectangle(self.picture, corners[:2], corners[2:], tint, self._text_size // 6)

    def caption(self, box: Any, words: Sequence[str], tint: Colour) -> None:
        """Write ``legible`` words above a box, or near there if that is taken, or else nowhere."""
        height, width = self.picture.shape[:2]
        coverage = np.hstack([ink(word, self._text_size) for word in words])[:height, :width]
        (down, across), (x, y) = coverage.shape, self._corners(box)[:2]
        left = min(x, width - across)
        for row in _CAPTION_ROWS:
            top = min(max(max(y - down, 0) + row * down, 0), height - down)
            area = np.s_[top : top + down, left : left + across]
            if not self._captioned[area].any():
                self._captioned[area] = True
                self.picture[area] = (1 - coverage[..., None] / 255) * tint
                return

    def shade(self, masks: Sequence[Any], tints: Sequence[Colour]) -> None:
        """Tint (H, W) bitmaps or RLEs. Where they overlap, the last one shows."""
        owners: Any = None
        for number, mask in enumerate(masks, 1):
            bitmap = mask_tools.decode(mask).view(bool) if isinstance(mask, dict) else mask
            owners = np.zeros_like(bitmap, np.uint16) if owners is None else owners
            np.copyto(owners, number, where=bitmap)
        if owners is not None:
            owners = cv2.resize(owners, self.picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
            layer = np.array([(0, 0, 0), *tints], np.uint8).take(owners, axis=0)
            mixed = cv2.addWeighted(self.picture, 0.5, layer, 0.5, 0)
            cv2.copyTo(mixed, (owners > 0).view(np.uint8), self.picture)


def paint(
    image: np.ndarray, found: Any, classes: Sequence[str], min_score: float = MIN_SCORE
) -> np.ndarray:
    """Draw the ``bboxes``, ``labels``, ``scores`` and any ``masks`` of ``found``, which are arrays.

    Each class has its colour, or with masks each object. MMEngine's visualiser is slow, and draws
    on rank 0 only.
    """
    painting, masks = Painting(image), getattr(found, "masks", None)
    # The most confident lies on top, and has the first choice of a place for its caption.
    rows = [row for row in np.argsort(found.scores).tolist() if found.scores[row] >= min_score]
    tints = [colour(found.labels[row] if masks is None else row) for row in rows]
    painting.shade([] if masks is None else [masks[row] for row in rows], tints)
    for row, tint in zip(rows, tints, strict=True):
        painting.frame(found.bboxes[row], tint)
    for row, tint in zip(rows[::-1], tints[::-1], strict=True):
        words = legible(classes[found.labels[row]]), f"{found.scores[row]:.2f}"
        painting.caption(found.bboxes[row], words, tint)
    return painting.picture


def paint_ranking(image: np.ndarray, names: Sequence[str], scores: np.ndarray) -> np.ndarray:
    """Write the likeliest classes into an image's corner."""
    painting = Painting(image)
    for row, (name, score) in enumerate(zip(names[:_RANKS_DRAWN], scores, strict=False)):
        tint = (225, 225, 225) if row else colour(0)
        painting.caption((0, 0, 0, 0), (legible(name), f"{score:.2f}"), tint)
    return painting.picture
