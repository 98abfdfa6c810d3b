"""The region proposal network, with a backward pass only where the loss looks."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import RPNHead
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.task_modules import AnchorGenerator
from mmdet.structures import SampleList
from mmdet.utils import ConfigType, InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.models.rcnn.detections import to_original
from mmvisreason.models.rcnn.options import Options
from mmvisreason.models.rcnn.targets import draw_examples, image_sizes
from mmvisreason.ops import boxes, ragged
from mmvisreason.ops.anchors import anchor_grid
from mmvisreason.ops.nms import grouped_nms
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.ops.winograd import conv3x3
from mmvisreason.registry import MODELS

_OPTIONS = Options("BatchedRPNHead", "RPNHead")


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

    def _predict_rows(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Map (..., C) features to (..., A) logits and (..., 4A) deltas, reading them once."""
        weight = torch.cat([self.rpn_cls.weight, self.rpn_reg.weight]).flatten(1)
        outputs = F.linear(hidden, weight, torch.cat([self.rpn_cls.bias, self.rpn_reg.bias]))
        return outputs[..., : self.num_base_priors], outputs[..., self.num_base_priors :]

    def forward_single(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Map a (B, C, H, W) level to (B, A, H, W) logits and (B, 4A, H, W) deltas."""
        hidden = conv3x3(x, self.rpn_conv.weight, self.rpn_conv.bias).relu_()
        logits, deltas = self._predict_rows(hidden.permute(0, 2, 3, 1))
        return logits.permute(0, 3, 1, 2), deltas.permute(0, 3, 1, 2)

    def _anchors(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        shapes = tuple(tuple(level.shape[2:]) for level in levels)
        strides = tuple(self.prior_generator.strides)
        return anchor_grid(shapes, strides, self._base_anchors, levels[0].device)

    def loss(self, x: Sequence[Tensor], batch_data_samples: SampleList) -> dict[str, Tensor]:
        """Return the two losses, each summed over the levels. Object labels are not read."""
        pyramid = Pyramid.of(x)
        anchors, origins = self._anchors(pyramid)
        examples = draw_examples(
            anchors.expand(len(batch_data_samples), -1, -1),
            self._usable(anchors, origins, [image.metainfo for image in batch_data_samples]),
            batch_data_samples,
            self.assigner,
            self.sampler,
            self.bbox_coder,
        )
        cell, base = examples.index // self.num_base_priors, examples.index % self.num_base_priors
        kernel = self.rpn_conv.weight.permute(0, 2, 3, 1).flatten(1)
        hidden = F.linear(pyramid.patches(cell), kernel, self.rpn_conv.bias).relu()
        logits, deltas = self._predict_rows(hidden)
        base = base.view(-1, 1)
        logits = logits.float().flatten(0, 1).gather(1, base)
        deltas = ragged.take(deltas.float().reshape(len(base), -1, 4), base)[:, 0]

        # mmdet counts at least one positive and one negative in every image.
        kinds = torch.stack([examples.positive, examples.valid & ~examples.positive])
        count = kinds.sum(2).clamp(min=1).sum()
        positive = examples.positive.view(-1, 1).float()
        weights = examples.class_weights(self.train_cfg["pos_weight"]).view(-1, 1)
        return {
            "loss_rpn_cls": self.loss_cls(logits, positive, weights, avg_factor=count),
            "loss_rpn_bbox": examples.regression_loss(self.loss_bbox, deltas, count),
        }

    def _usable(self, anchors: Tensor, origins: Tensor, metas: list[dict[str, Any]]) -> Tensor:
        """Mark (B, N) the anchors that start in each image and respect `allowed_border`."""
        within = origins < image_sizes(metas, "pad_shape", anchors.device)[..., None]
        usable = (within[:, 0] & within[:, 1])[..., None]
        usable = usable.expand(-1, -1, self.num_base_priors).flatten(1)
        border = self.train_cfg["allowed_border"]
        if border >= 0:
            limits = image_sizes(metas, "img_shape", anchors.device)[:, None] + border
            usable = usable & ((anchors[:, :2] >= -border) & (anchors[:, 2:] < limits)).all(2)
        return usable

    def loss_and_predict(
        self,
        x: Sequence[Tensor],
        batch_data_samples: SampleList,
        proposal_cfg: ConfigType | None = None,
    ) -> tuple[dict[str, Tensor], InstanceList]:
        """Return the losses, and each image's proposals under `proposal_cfg`."""
        with torch.no_grad():
            logits, deltas = self(tuple(x))
        torch.clear_autocast_cache()  # PyTorch 2.10 would reuse those casts, without a gradient.
        losses = self.loss(x, batch_data_samples)
        # As in the dense loss, a non-finite feature shows even where no anchor was sampled.
        everywhere = torch.cat([level[:, 0].flatten() for level in logits])
        losses["loss_rpn_cls"] = losses["loss_rpn_cls"] + (everywhere * 0).sum()
        metas = [image.metainfo for image in batch_data_samples]
        return losses, self.predict_by_feat(logits, deltas, batch_img_metas=metas, cfg=proposal_cfg)

    def predict(
        self, x: Sequence[Tensor], batch_data_samples: SampleList, rescale: bool = False
    ) -> InstanceList:
        """Return each image's proposals under `test_cfg`."""
        return super().predict(tuple(x), batch_data_samples, rescale)

    @torch.no_grad()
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
        cfg = cfg or self.test_cfg
        _OPTIONS.nms("the proposal settings", cfg)
        priors, logits, deltas, levels = self._best_anchors(
            cls_scores, bbox_preds, cfg.get("nms_pre", -1)
        )
        limits = image_sizes(batch_img_metas, "img_shape", priors.device)[:, None]
        proposals = boxes.decode(
            priors, deltas, self.bbox_coder.means, self.bbox_coder.stds, limits
        )
        if rescale:
            proposals = torch.stack(list(map(to_original, proposals, batch_img_metas)))
        scores = logits.sigmoid()
        sides = proposals[..., 2:] - proposals[..., :2]
        valid = (sides > cfg.get("min_bbox_size", -1)).all(2) & ~scores.isnan()
        results = []
        kept = grouped_nms(proposals, scores, levels, valid, cfg["nms"]["iou_threshold"])
        for image, index in enumerate(kept):
            best = index[: cfg["max_per_img"]]
            results.append(
                InstanceData(
                    bboxes=proposals[image, best],
                    scores=scores[image, best],
                    labels=torch.zeros_like(best),
                )
            )
        return results

    def _best_anchors(
        self, cls_scores: Sequence[Tensor], bbox_preds: Sequence[Tensor], limit: int
    ) -> tuple[Tensor, ...]:
        """Keep each level's `limit` best: (B, K, 4) anchors, their logits, deltas and levels."""
        anchors, _ = self._anchors(cls_scores)
        per_level = anchors.split([level.shape[1:].numel() for level in cls_scores])
        parts = []
        for level, (own, logits, deltas) in enumerate(
            zip(per_level, cls_scores, bbox_preds, strict=True)
        ):
            count = limit if 0 < limit < len(own) else len(own)
            logits, index = logits.permute(0, 2, 3, 1).float().flatten(1).topk(count)
            deltas = ragged.take(deltas.permute(0, 2, 3, 1).reshape(len(index), -1, 4), index)
            parts.append((own[index], logits, deltas, index.new_full((1, count), level)))
        return tuple(torch.cat(part, dim=1) for part in zip(*parts, strict=True))
