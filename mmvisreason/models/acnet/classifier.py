"""A classifier with ACNet's head, which can show how it decided."""

import torch
from mmpretrain.models import ImageClassifier
from mmpretrain.structures import DataSample
from torch import Tensor

from mmvisreason.registry import MODELS


@MODELS.register_module()
class ACNet(ImageClassifier):
    """mmpretrain's ``ImageClassifier``, whose ``head`` is an ``ACNetHead``."""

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
