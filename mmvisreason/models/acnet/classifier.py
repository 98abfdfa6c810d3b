"""A classifier with ACNet's head, which can show how it decided."""

from collections.abc import Sequence

import numpy as np
import torch
from mmpretrain.models import ImageClassifier
from mmpretrain.structures import DataSample
from torch import Tensor

from mmvisreason.registry import MODELS
from mmvisreason.visualization.figures import BLUE, GREY, Sheet, heat
from mmvisreason.visualization.lettering import legible, lettering
from mmvisreason.visualization.painting import Painting

_TILE, _PITCH, _LEVEL = 190, 220, 64  # Pixels.
_MAX_LEAVES = 8


class TreeExplanation(dict):
    """One image's share of ``ACNet.explain``, and its ``input``. The likeliest leaves are drawn."""

    def draw(self, image: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Return a BGR picture on the ``input``, which is what the network saw of ``image``."""
        paths, scores, leaf_scores = (self[key] for key in ("path_probs", "scores", "leaf_scores"))
        image = Painting(self["input"], _TILE / max(self["input"].shape[:2])).picture
        leaves = np.sort(np.argsort(-paths, kind="stable")[:_MAX_LEAVES])
        names = [
            legible(classes[int(label)])
            for label in (scores.argmax(), *leaf_scores[leaves].argmax(1))
        ]
        depth, width = len(paths).bit_length() - 1, _PITCH * max(len(leaves), 3)
        columns = width / 2 + _PITCH * (np.arange(len(leaves)) - (len(leaves) - 1) / 2)
        top = 70 + _TILE
        bottom = top + depth * _LEVEL

        def place(level: int, node: int) -> tuple[float, float]:
            return columns[leaves >> (depth - level) == node].mean(), top + level * _LEVEL

        with lettering(names):
            sheet = Sheet(width, bottom + _TILE + 95, f"{names[0]}: {scores.max():.2f}")
            sheet.show(image, place(0, 0)[0] - _TILE / 2, 50, _TILE, _TILE)
            for level in range(depth + 1):
                shares = paths.reshape(2**level, -1).sum(1)
                for node in np.unique(leaves >> (depth - level)).tolist():
                    x, y = place(level, node)
                    if level:
                        above = place(level - 1, node // 2)
                        line = dict(color=BLUE, lw=0.5 + 11 * shares[node], solid_capstyle="round")
                        sheet.page.plot([above[0], x], [above[1], y], **line)
                    disc = dict(boxstyle="round", facecolor="white", edgecolor=BLUE)
                    sheet.write(x, y, f"{shares[node]:.2f}", bbox=disc)
            for leaf, x, name in zip(leaves, columns, names[1:], strict=True):
                evidence = heat(image, self["leaf_maps"][leaf])
                sheet.show(evidence, x - _TILE / 2, bottom + 18, _TILE, _TILE)
                text = f"{name}\n{leaf_scores[leaf].max():.2f}, at leaf {leaf}"
                sheet.write(x, bottom + _TILE + 24, text, va="top", size=9)
            note = f"The chance of each path, and each leaf's evidence for {names[0]}"
            some = f" ({len(leaves)} leaves of {len(paths)})" * (len(leaves) < len(paths))
            sheet.write(width / 2, bottom + _TILE + 78, note + some, color=GREY, size=9)
            return sheet.picture()


@MODELS.register_module()
class ACNet(ImageClassifier):
    """mmpretrain's ``ImageClassifier``, whose ``head`` is an ``ACNetHead``."""

    width_key = "head.in_channels"
    explanation_type = TreeExplanation

    @torch.no_grad()
    def explain(
        self, inputs: Tensor, data_samples: list[DataSample] | None = None
    ) -> dict[str, Tensor]:
        """Say how preprocessed (N, 3, H, W) ``inputs`` reach the L leaves, from left to right.

        Returns:
            scores: (N, classes), the prediction. It is the path-weighted sum of ``leaf_scores``.
            path_probs: (N, L), summing to 1. Leaves 2i and 2i + 1 are siblings, and an inner
                node's probability is the sum of the leaves' below it.
            leaf_scores: (N, L, classes), each leaf's probabilities.
            leaf_maps: (N, L, h, w), each leaf's evidence for the tree's top class over the whole
                input. A map runs from 0 to a peak of 1, or is all 0.
        """
        descent = self.head.descend(self.extract_feat(inputs))
        scores = descent.log_scores().exp()
        leaves = zip(self.head.leaves, descent.maps, strict=True)
        maps = torch.stack([leaf.evidence(x, scores.argmax(1)) for leaf, x in leaves], 1)
        return dict(
            scores=scores,
            path_probs=descent.log_paths.exp(),
            leaf_scores=descent.log_leaves.exp(),
            leaf_maps=maps / maps.amax((2, 3), keepdim=True).clamp_min(1e-12),
        )
