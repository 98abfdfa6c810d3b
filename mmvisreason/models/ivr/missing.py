"""The paper's test of how reasoning bears regions that a detector would have missed."""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmvisreason.coco.records import Result, canonical, read_records
from mmvisreason.errors import InputError
from mmvisreason.ops import transfer
from mmvisreason.ops.boxes import iou


class MissingRegions:
    """Chooses the regions that are kept: at random, or those that a proposal has found.

    Args:
        mode: `pre` takes the others away before reasoning, and `post` only before scoring.
        share: The chance of each region to go missing, drawn from `seed` and the image's id.
        proposals: Instead, a COCO result file. A region needs an IoU above `min_iou` with a box.
    """

    def __init__(
        self,
        mode: str = "pre",
        share: float = 0,
        seed: int = 0,
        proposals: str | None = None,
        min_iou: float = 0.5,
    ) -> None:
        if mode not in ("pre", "post") or bool(proposals) == (share != 0) or not 0 <= share < 1:
            raise InputError(
                "model.missing needs mode='pre' or 'post', and either a share between 0 and 1 "
                "or a file of proposals."
            )
        self.mode, self.share, self.seed, self.min_iou = mode, share, seed, min_iou
        self._found = defaultdict(list)
        results = read_records(Path(proposals), list[Result], "a result file") if proposals else []
        for index, result in enumerate(results):
            if result.bbox is None:
                raise InputError(f"{proposals}: detection [{index}] has no `bbox`. Give it one.")
            x, y, width, height = result.bbox
            self._found[canonical(result.image_id)].append([x, y, x + width, y + height])

    def kept(self, boxes: Tensor, image_id: int | str) -> Tensor:
        """Return the indices that stay, of (R, 4) boxes in the pixels of the image file."""
        image_id = canonical(image_id)
        if self.share:
            rng = np.random.default_rng(zlib.crc32(f"{self.seed} {image_id}".encode()))
            return transfer.upload(
                np.flatnonzero(rng.random(len(boxes)) >= self.share), boxes.device
            )
        found = transfer.upload(self._found[image_id], boxes.device, torch.float32).view(1, -1, 4)
        return (iou(boxes[None], found)[0] > self.min_iou).any(1).nonzero()[:, 0]
