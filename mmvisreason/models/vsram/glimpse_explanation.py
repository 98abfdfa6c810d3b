"""Where VSRAM looked, and what it believed after each look."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmvisreason.visualization.figures import Sheet
from mmvisreason.visualization.lettering import legible, lettering
from mmvisreason.visualization.painting import Painting, colour

_IMAGE, _TILE, _GAP = 440, 170, 50  # Pixels.
_ACROSS = 6


def _crop(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Enlarge a box to a tile. It is black where it overhangs the image."""
    zoom = _TILE / np.maximum(box[2:] - box[:2], 1e-3)
    matrix = np.column_stack([np.diag(zoom), (0.5 - box[:2]) * zoom - 0.5])
    return cv2.warpAffine(image, matrix, (_TILE, _TILE), flags=cv2.INTER_NEAREST)


class GlimpseExplanation(dict):
    """One image's share of ``VSRAM.explain``, and its ``input``."""

    def draw(self, image: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Return a BGR picture on the ``input``, which is what the network saw of ``image``."""
        image, boxes, scores = self["input"], self["boxes"], self["step_scores"]
        names = [legible(classes[label]) for label in scores.argmax(1)]
        painting = Painting(image, _IMAGE / max(image.shape[:2]))
        for step, box in enumerate(boxes):
            painting.frame(box, colour(step))
        for step, box in enumerate(boxes):
            painting.caption(box, [str(step + 1)], colour(step))
        across, pitch = min(-(-len(boxes) // 2), _ACROSS), _TILE + _GAP
        height = max(_IMAGE, -(-len(boxes) // across) * (pitch + 20))
        with lettering(names):
            title = f"{names[-1]}: {scores[-1].max():.2f}, after {len(boxes)} glimpses"
            sheet = Sheet(_IMAGE + 50 + across * pitch, height + 65, title)
            sheet.show(painting.picture, 20, 50, _IMAGE, _IMAGE)
            for step, (box, name) in enumerate(zip(boxes, names, strict=True)):
                x, y = _IMAGE + 60 + step % across * pitch, 50 + step // across * (pitch + 20)
                tile = Painting(_crop(image, box), 1)
                tile.frame((0, 0, _TILE, _TILE), colour(step))
                tile.caption((0, 0, 0, 0), [str(step + 1)], colour(step))
                sheet.show(tile.picture, x, y, _TILE, _TILE)
                area = np.prod(box[2:] - box[:2]) / np.prod(image.shape[:2])
                text = f"{name}\n{scores[step].max():.2f}, from {area:.0%} of the image"
                sheet.write(x + _TILE / 2, y + _TILE + 6, text, va="top", size=9)
            return sheet.picture()
