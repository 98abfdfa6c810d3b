"""The region proposal network, with a backward pass only where the loss looks."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from mmdet.models.dense_heads import RPNHead
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.task_modules import AnchorGenerator
from mmdet.structures import SampleList
from mmdet.utils import ConfigType, InstanceList
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.models.plain import is_plain
from mmvisreason.models.rcnn.batch import Frames, Proposals, Truth
from mmvisreason.models.rcnn.options import Options
from mmvisreason.models.rcnn.targets import draw_examples, ignores_crowds
from mmvisreason.ops import boxes, forms, ragged, transfer
from mmvisreason.ops.anchors import anchor_grid
from mmvisreason.ops.gradients import no_gradient
from mmvisreason.ops.nms import suppress
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.registry import MODELS

_OPTIONS = Options("BatchedRPNHead", "RPNHead")
_NO_PROPOSALS = dict(nms_pre=1, max_per_img=1, nms=dict(iou_threshold=0.5))


def _at_most(limit: int, count: int) -> int:
    return limit if 0 < limit < count else count


def _by_anchor(levels: Sequence[Tensor], width: int) -> Tensor:
    """Join (B, A × `width`, H, W) levels into (B, N, `width`), in the order of the anchors."""
    cells = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1)
    return cells.reshape(len(cells), -1, width)


@MODELS.register_module()
class BatchedRPNHead(RPNHead):
    """mmdet's `RPNHead`, with its arguments and weights.

    The dense head runs without gradient, for the proposals. The loss reads a few hundred anchors
    an image, so the head runs again, with gradient, on their 3×3 patches alone.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        generator = self.prior_generator
        _OPTIONS.part("rpn_head", self, num_convs=1)
        _OPTIONS.part("anchor_generator", generator, AnchorGenerator, use_box_type=False)
        _OPTIONS.part(
            "loss_cls", self.loss_cls, CrossEntropyLoss, use_sigmoid=True, reduction="mean"
        )
        _OPTIONS.regression("rpn_head", self)
        if self.train_cfg:
            _OPTIONS.matching(self.assigner, self.sampler)
            _OPTIONS.part("sampler", self.sampler, add_gt_as_proposals=False)
        if self.test_cfg:
            _OPTIONS.nms("test_cfg.rpn", self.test_cfg)
        self._base_anchors = tuple(
            tuple(map(tuple, level.tolist())) for level in generator.base_anchors
        )

    def _has_plain_layers(self) -> bool:
        """Tell whether the head computes just what its weights say."""
        layers = self.rpn_conv, self.rpn_cls, self.rpn_reg
        same = type(self).forward_single is RPNHead.forward_single
        return same and all(is_plain(layer, nn.Conv2d) for layer in layers)

    def _predictor(self, dtype: torch.dtype) -> list[Tensor]:
        """Return the weight and bias of one linear layer that gives A logits and 4A deltas."""
        layers = self.rpn_cls, self.rpn_reg
        weight = torch.cat([layer.weight.flatten(1) for layer in layers])
        return [weight.to(dtype), torch.cat([layer.bias for layer in layers]).to(dtype)]

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Map (B, C, H, W) levels to their (B, A, H, W) logits and (B, 4A, H, W) deltas."""
        if not self._has_plain_layers():
            return super().forward(x)
        predictor, count = self._predictor(forms.dtype_of(x[0])), self.num_base_priors
        hidden = (self.rpn_conv(level).relu_().permute(0, 2, 3, 1) for level in x)
        outputs = [F.linear(own, *predictor).permute(0, 3, 1, 2) for own in hidden]
        return [own[:, :count] for own in outputs], [own[:, count:] for own in outputs]

    def _anchors(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        shapes = [level.shape[2:] for level in levels]
        strides = self.prior_generator.strides
        return anchor_grid(shapes, strides, self._base_anchors, levels[0].device)

    def _usable(self, anchors: Tensor, origins: Tensor, frames: Frames) -> Tensor:
        """Mark (B, N) the anchors that start in each image and respect `allowed_border`."""
        within = frames.padded[..., None] > origins.T
        border = self.train_cfg["allowed_border"]
        if border >= 0:
            low, high = anchors.T.chunk(2)
            within = within & (low >= -border) & (high < frames.size[..., None] + border)
        return within[:, 0] & within[:, 1]

    def _at_anchors(self, pyramid: Pyramid, index: Tensor) -> Tensor:
        """Compute the (B × S, 5) logit and deltas of (B, S) anchors, from their patches alone."""
        count = self.num_base_priors
        kernel = self.rpn_conv.weight.permute(0, 2, 3, 1).flatten(1)
        hidden = F.linear(pyramid.patches(index // count), kernel, self.rpn_conv.bias).relu()
        outputs = F.linear(hidden, *self._predictor(hidden.dtype))
        places = tuple((a, *range(count + 4 * a, count + 4 * a + 4)) for a in range(count))
        columns = transfer.constant(places, index.device, torch.int64)[index % count]
        return outputs.gather(2, columns).flatten(0, 1)

    def losses_and_proposals(
        self, pyramid: Pyramid, truth: Truth, cfg: ConfigType | None = None
    ) -> tuple[dict[str, Tensor], Proposals]:
        """Return the two losses, each summed over the levels, and the proposals under `cfg`."""
        sparse = self._has_plain_layers()
        with no_gradient(sparse):
            levels, deltas = self(pyramid.levels)
            logits, deltas = _by_anchor(levels, 1), _by_anchor(deltas, 4)
        anchors, origins = self._anchors(levels)
        usable = self._usable(anchors, origins, truth.frames)
        priors = anchors.expand(len(usable), -1, -1)
        examples = draw_examples(
            priors, usable, truth, self.assigner, self.sampler, self.bbox_coder
        )
        if sparse:
            outputs = self._at_anchors(pyramid, examples.index)
        else:
            outputs = ragged.take(torch.cat([logits, deltas], dim=2), examples.index).flatten(0, 1)
        own_logits, own_deltas = outputs.float().split([1, 4], dim=1)

        # mmdet counts at least one positive and one negative in every image.
        kinds = torch.stack([examples.positive, examples.valid ^ examples.positive])
        count = kinds.sum(2).clamp_(min=1).sum()
        positive = examples.positive.view(-1, 1).float()
        weights = examples.class_weights(self.train_cfg["pos_weight"]).view(-1, 1)
        loss_cls = self.loss_cls(own_logits, positive, weights, avg_factor=count)
        # As in the dense loss, a non-finite feature shows even where no anchor was sampled.
        everywhere = logits.detach().sum(dtype=torch.float32)
        losses = {
            "loss_rpn_cls": loss_cls + everywhere * 0,
            "loss_rpn_bbox": examples.regression_loss(self.loss_bbox, own_deltas, count),
        }
        return losses, self._propose(levels, logits, deltas, anchors, truth.frames, cfg)

    def propose(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        frames: Frames,
        cfg: ConfigType | None = None,
        rescale: bool = False,
    ) -> Proposals:
        """Turn the dense outputs into proposals, under `cfg` or else `test_cfg`."""
        outputs = _by_anchor(cls_scores, 1), _by_anchor(bbox_preds, 4)
        anchors, _ = self._anchors(cls_scores)
        return self._propose(cls_scores, *outputs, anchors, frames, cfg, rescale)

    @torch.no_grad()
    def _propose(
        self,
        levels: Sequence[Tensor],
        logits: Tensor,
        deltas: Tensor,
        anchors: Tensor,
        frames: Frames,
        cfg: ConfigType | None,
        rescale: bool = False,
    ) -> Proposals:
        """Decode each level's best of (B, N, 1) `logits`, suppress within levels, keep the best."""
        cfg = cfg or self.test_cfg
        _OPTIONS.nms("the proposal settings", cfg)
        images, lengths = len(logits), [math.prod(level.shape[1:]) for level in levels]
        by_level = logits.new_full((images, len(lengths), max(lengths)), -math.inf)
        for level, own in enumerate(logits[..., 0].split(lengths, dim=1)):
            by_level[:, level, : own.shape[1]] = own
        logits, index = by_level.topk(_at_most(cfg.get("nms_pre", -1), max(lengths)))
        firsts = tuple(accumulate(lengths[:-1], initial=0))
        index = index + transfer.constant(firsts, index.device, torch.int64)[:, None]
        logits, index = logits.flatten(1), index.flatten(1).clamp_(max=len(anchors) - 1)

        coding = self.bbox_coder.means, self.bbox_coder.stds, frames.size[:, None]
        found = boxes.decode(anchors[index], ragged.take(deltas, index), *coding)
        found = frames.to_original(found) if rescale else found
        sides = found[..., 2:] - found[..., :2]
        valid = (sides > cfg.get("min_bbox_size", -1)).all(2) & (logits > -math.inf)
        groups = images * len(lengths)
        kept = suppress(
            found.view(groups, -1, 4), valid.view(groups, -1), cfg["nms"]["iou_threshold"]
        )
        logits = logits.masked_fill(~kept.view_as(logits), -math.inf)
        logits, best = logits.topk(_at_most(cfg["max_per_img"], logits.shape[1]))
        valid = logits > -math.inf
        found = ragged.take(found, best).masked_fill_(~valid[..., None], 0)
        return Proposals(found, valid, logits.float().sigmoid())

    def loss(self, x: Sequence[Tensor], batch_data_samples: SampleList) -> dict[str, Tensor]:
        """Return the two losses."""
        return self.loss_and_predict(x, batch_data_samples, _NO_PROPOSALS)[0]

    def loss_and_predict(
        self,
        x: Sequence[Tensor],
        batch_data_samples: SampleList,
        proposal_cfg: ConfigType | None = None,
    ) -> tuple[dict[str, Tensor], InstanceList]:
        """Return the losses, and each image's proposals under `proposal_cfg`."""
        truth = Truth.of(batch_data_samples, x[0].device, crowds=ignores_crowds(self.assigner))
        losses, proposals = self.losses_and_proposals(Pyramid(x), truth, proposal_cfg)
        return losses, proposals.as_list()

    def predict_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        *,
        batch_img_metas: list[dict[str, Any]],
        cfg: ConfigType | None = None,
        rescale: bool = False,
    ) -> InstanceList:
        """Turn the dense outputs into float32 `bboxes` and `scores`, and `labels` of 0."""
        frames = Frames.of(batch_img_metas, cls_scores[0].device)
        return self.propose(cls_scores, bbox_preds, frames, cfg, rescale).as_list()
