"""ACNet's tree (arXiv 1909.11378), as a head for mmpretrain's classifiers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmpretrain.models import ClsHead
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from mmvisreason.errors import InputError
from mmvisreason.models.acnet.layers import POOLINGS, REDUCTION, Leaf, Router, Transformer
from mmvisreason.registry import MODELS

_MAX_HEIGHT = 8  # 128 leaves behind 381 transformers.


class Descent(NamedTuple):
    """A batch's way down the tree, to its L leaves from left to right."""

    log_paths: Tensor  # (N, L): the probability of reaching each leaf.
    log_leaves: Tensor  # (N, L, classes): each leaf's prediction.
    maps: list[Tensor]  # L of (N, D, H, W): what the leaves read.

    def log_scores(self) -> Tensor:
        """Return the tree's (N, classes) prediction: the leaves', weighted by their paths."""
        return (self.log_paths[..., None] + self.log_leaves).logsumexp(1)


@MODELS.register_module()
class ACNetHead(ClsHead):
    """A full binary tree on the backbone's last map, so the classifier takes no neck.

    ``forward`` returns (N, classes) log-probabilities. Nodes are stored level by level.

    Args:
        channels: The tree's width D, set by a 1×1 convolution with ReLU. None keeps the map.
        height: A tree of height h has 2^(h − 1) leaves.
        edge_depths: The number of transformers on a left and on a right edge.
        aspp: Give each transformer four dilated convolutions in place of one.
        residual: Add each transformer's input to its output.
        pooling: The leaves', max or mean.
        scale: The length of the vector that a leaf or router classifies. 1 suits the published
            rate of 1.0, and about 16 the usual rates.
        balance: The weight of a term, which is ours, against routing that settles on one leaf: the
            KL divergence from even shares to the leaves' mean shares in a batch.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        channels: int | None = None,
        height: int = 3,
        edge_depths: Sequence[int] = (2, 1),
        aspp: bool = False,
        residual: bool = False,
        pooling: str = "max",
        scale: float = 1.0,
        balance: float = 0.0,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(loss=nn.CrossEntropyLoss(), init_cfg=init_cfg)
        width = channels or in_channels
        for sound, fix in [
            (
                type(height) is int and 1 <= height <= _MAX_HEIGHT,
                f"{height=} must be a whole number from 1 to {_MAX_HEIGHT}",
            ),
            (width >= REDUCTION, f"channels={width} must be at least {REDUCTION}"),
            (len(edge_depths) == 2 and min(edge_depths) >= 0, f"{edge_depths=} must be two counts"),
            (pooling in POOLINGS, f"{pooling=} must be one of {list(POOLINGS)}"),
            (scale > 0, f"{scale=} must be above 0"),
            (balance >= 0, f"{balance=} must be 0 or more"),
        ]:
            if not sound:
                raise InputError(f"ACNetHead: {fix}.")
        self.in_channels, self.balance = in_channels, balance
        leaves = 2 ** (height - 1)
        reduce = [nn.Conv2d(in_channels, channels, 1), nn.ReLU()] if channels else []
        self.reduce = nn.Sequential(*reduce)
        self.routers = nn.ModuleList(Router(width, scale) for _ in range(leaves - 1))
        self.edges = nn.ModuleList(
            nn.Sequential(*(Transformer(width, aspp, residual) for _ in range(depth)))
            for depth in list(edge_depths) * (leaves - 1)
        )
        self.leaves = nn.ModuleList(Leaf(width, num_classes, pooling, scale) for _ in range(leaves))
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        for router in self.routers:  # No context at first, and an even split whatever the scale.
            nn.init.zeros_(router.get_parameter("expand.weight"))
            nn.init.zeros_(router.get_parameter("decide.weight"))

    def descend(self, feats: Sequence[Tensor]) -> Descent:
        """Send the last of ``feats``, (N, in_channels, H, W), down every branch."""
        x = feats[-1]
        if x.dim() != 4 or x.shape[1] != self.in_channels:
            raise InputError(
                f"ACNetHead needs an (N, {self.in_channels}, H, W) map, and got {tuple(x.shape)}. "
                "Set model.neck=None, and model.head.in_channels to the backbone's width."
            )
        nodes = [(self.reduce(x), x.new_zeros(len(x), dtype=torch.float32))]
        edges = iter(self.edges)
        for router in self.routers:
            x, log_path = nodes.pop(0)
            right = router(x)
            nodes += [(next(edges)(x), log_path + F.logsigmoid(turn)) for turn in (-right, right)]
        maps, log_paths = zip(*nodes, strict=True)
        log_leaves = [leaf(x) for leaf, x in zip(self.leaves, maps, strict=True)]
        return Descent(torch.stack(log_paths, 1), torch.stack(log_leaves, 1), list(maps))

    def forward(self, feats: Sequence[Tensor]) -> Tensor:
        return self.descend(feats).log_scores()

    def loss(self, feats: Sequence[Tensor], data_samples: list[DataSample]) -> dict[str, Tensor]:
        """Return the tree's and the leaves' cross-entropies, with each leaf's share and top-1."""
        descent = self.descend(feats)
        if "gt_score" in data_samples[0]:  # Mixed images.
            target = torch.stack([sample.gt_score for sample in data_samples])
            labels = target.argmax(1)
        else:
            target = labels = torch.cat([sample.gt_label for sample in data_samples])
        terms = dict(
            loss_tree=self.loss_module(descent.log_scores(), target),
            loss_leaves=sum(self.loss_module(x, target) for x in descent.log_leaves.unbind(1)),
        )
        log_shares = descent.log_paths.logsumexp(0) - math.log(len(labels))
        if self.balance:
            terms["loss_balance"] = -self.balance * (log_shares.mean() + math.log(len(self.leaves)))
        shares = log_shares.detach().exp()
        top1 = (descent.log_leaves.argmax(2) == labels[:, None]).float().mean(0) * 100
        for leaf in range(len(self.leaves)):
            terms |= {f"leaf{leaf}_share": shares[leaf], f"leaf{leaf}_top1": top1[leaf]}
        return terms

    def predict(
        self, feats: Sequence[Tensor], data_samples: list[DataSample] | None = None
    ) -> list[DataSample]:
        """Also give each sample the (L,) ``path_probs`` and ``leaf_labels``."""
        descent = self.descend(feats)
        samples = self._get_predictions(descent.log_scores(), data_samples)
        paths, labels = descent.log_paths.exp(), descent.log_leaves.argmax(2)
        for sample, path_probs, leaf_labels in zip(samples, paths, labels, strict=True):
            sample.path_probs, sample.leaf_labels = path_probs, leaf_labels
        return samples
