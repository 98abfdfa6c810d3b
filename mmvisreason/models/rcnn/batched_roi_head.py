"""The second stage of Faster and Mask R-CNN, a batch at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmcv.ops import RoIAlign
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.roi_heads import (
    ConvFCBBoxHead,
    Shared2FCBBoxHead,
    Shared4Conv1FCBBoxHead,
    SingleRoIExtractor,
    StandardRoIHead,
)
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import ConfigType, InstanceList
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from mmvisreason.models.rcnn import mask_branch
from mmvisreason.models.rcnn.batch import Frames, Proposals, Truth
from mmvisreason.models.rcnn.detections import select_detections
from mmvisreason.models.rcnn.mask_branch import MaskExamples
from mmvisreason.models.rcnn.options import Options
from mmvisreason.models.rcnn.targets import Examples, draw_examples, ignores_crowds, most_positives
from mmvisreason.ops import ragged, transfer
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.ops.roi_align import roi_align, roi_levels
from mmvisreason.registry import MODELS

_OPTIONS = Options("BatchedRoIHead", "StandardRoIHead")


class Sampled(NamedTuple):
    """The training RoIs, their (B, S) labels with the background last, and their `box_outputs`."""

    examples: Examples
    labels: Tensor
    outputs: dict[str, Tensor]


def pool(extractor: SingleRoIExtractor, x: Pyramid, rois: Tensor) -> Tensor:
    """Compute the (R, C, size, size) features that `extractor` gives for (R, 5) RoIs."""
    layer, strides = extractor.roi_layers[0], extractor.featmap_strides
    rois = rois.detach().float()
    levels = roi_levels(rois[:, 1:], extractor.finest_scale, len(strides))
    size = layer.output_size[0]
    return roi_align(x, rois, levels, strides, size, layer.sampling_ratio)


def as_rois(boxes: Tensor) -> Tensor:
    """Turn (B, S, 4) boxes into (B × S, 5) rows of image index and box."""
    image = torch.arange(len(boxes), dtype=boxes.dtype, device=boxes.device)
    return torch.cat([image[:, None, None].expand_as(boxes[..., :1]), boxes], dim=2).flatten(0, 1)


@MODELS.register_module()
class BatchedRoIHead(StandardRoIHead):
    """mmdet's `StandardRoIHead`, with its arguments, parts and weights.

    The extractors, assigner and sampler are mmdet's own objects, read only for their settings.
    With `mask_format='rle'` in `test_cfg`, predicted masks are a list of COCO RLEs.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _OPTIONS.part("roi_head", self, with_bbox=True, with_shared_head=False)
        head = self.bbox_head
        kinds = (ConvFCBBoxHead, Shared2FCBBoxHead, Shared4Conv1FCBBoxHead)
        _OPTIONS.part("bbox_head", head, *kinds, with_cls=True, with_reg=True, with_avg_pool=False)
        _OPTIONS.part(
            "bbox_head", head, num_cls_convs=0, num_cls_fcs=0, num_reg_convs=0, num_reg_fcs=0
        )
        softmax = {"use_sigmoid": False, "reduction": "mean"}
        _OPTIONS.part("bbox_head.loss_cls", head.loss_cls, CrossEntropyLoss, **softmax)
        _OPTIONS.regression("bbox_head", head)
        # Unfilled slots of the sample would enter the batch statistics.
        batch_norm = any(isinstance(module, _BatchNorm) for module in head.modules())
        _OPTIONS.require(not batch_norm, "batch norm in bbox_head")
        for name in ("bbox_roi_extractor", "mask_roi_extractor")[: 1 + self.with_mask]:
            _OPTIONS.part(name, getattr(self, name), SingleRoIExtractor)
            layer = getattr(self, name).roi_layers[0]
            _OPTIONS.part(f"{name}.roi_layer", layer, RoIAlign, aligned=True, pool_mode="avg")
            _OPTIONS.require(len(set(layer.output_size)) == 1, f"an oblong output_size in {name}")
        if self.train_cfg:
            _OPTIONS.matching(self.bbox_assigner, self.bbox_sampler)
        if self.test_cfg:
            _OPTIONS.nms("test_cfg.rcnn", self.test_cfg)
        if self.with_mask:
            mask_branch.check(_OPTIONS, self.mask_head, self.train_cfg, self.test_cfg)

    def shared_features(self, features: Tensor) -> Tensor:
        """Run the box head's shared layers: (R, C, h, w) to the (R, D) input of its predictors."""
        for conv in self.bbox_head.shared_convs:
            features = conv(features)
        features = features.flatten(1)
        for layer in self.bbox_head.shared_fcs:
            features = layer(features).relu()
        return features

    def box_outputs(self, x: Pyramid, rois: Tensor) -> dict[str, Tensor]:
        """Map (R, 5) RoIs to `bbox_feats`, `shared_feats`, and float32 scores and deltas."""
        features = pool(self.bbox_roi_extractor, x, rois)
        shared = self.shared_features(features)
        logits, deltas = self.bbox_head.fc_cls(shared), self.bbox_head.fc_reg(shared)
        outputs = {"cls_score": logits.float(), "bbox_pred": deltas.float()}
        return outputs | {"bbox_feats": features, "shared_feats": shared}

    def _bbox_forward(self, x: Sequence[Tensor], rois: Tensor) -> dict[str, Tensor]:
        return self.box_outputs(Pyramid(x), rois)

    def score_proposals(
        self, x: Pyramid, proposals: Proposals, frames: Frames
    ) -> dict[str, Tensor]:
        """Return the `cls_score` and `bbox_pred` that the B × P proposals are judged by."""
        return self.box_outputs(x, as_rois(proposals.boxes))

    def further_losses(
        self, x: Pyramid, proposals: Proposals, frames: Frames, sampled: Sampled
    ) -> dict[str, Tensor]:
        """Return what a subclass adds to the box head's losses."""
        return {}

    def box_stage(
        self, x: Pyramid, proposals: Proposals, truth: Truth
    ) -> tuple[dict[str, Tensor], MaskExamples | None]:
        """Draw the training RoIs. Return all losses but the masks', and the RoIs for that one."""
        matching = self.bbox_assigner, self.bbox_sampler, self.bbox_head.bbox_coder
        examples = draw_examples(proposals.boxes, proposals.valid, truth, *matching)
        labels = truth.labels.gather(1, examples.objects)
        labels.masked_fill_(~examples.positive, self.bbox_head.num_classes)
        rois = as_rois(examples.boxes)
        outputs = self.box_outputs(x, rois)
        losses = self.box_losses(outputs["cls_score"], outputs["bbox_pred"], examples, labels)
        sampled = Sampled(examples, labels, outputs)
        losses |= self.further_losses(x, proposals, truth.frames, sampled)
        if truth.masks is None:
            return losses, None
        slots = len(labels) * most_positives(self.bbox_sampler)
        return losses, mask_branch.gather(rois, examples, labels, truth.masks, slots)

    def loss(
        self, x: Sequence[Tensor], rpn_results_list: InstanceList, batch_data_samples: SampleList
    ) -> dict[str, Tensor]:
        """Return mmdet's losses and accuracy. The proposals are left as they are."""
        pyramid, crowds = Pyramid(x), ignores_crowds(self.bbox_assigner)
        truth = Truth.of(batch_data_samples, x[0].device, crowds=crowds, masks=self.with_mask)
        losses, for_masks = self.box_stage(pyramid, Proposals.of(rpn_results_list), truth)
        return losses | self.mask_losses(pyramid, for_masks)

    def box_losses(
        self, logits: Tensor, deltas: Tensor, examples: Examples, labels: Tensor
    ) -> dict[str, Tensor]:
        """Score float32 (B × S, classes + 1) logits and (B × S, 4 × classes or 4) deltas."""
        head = self.bbox_head
        labels, valid = labels.flatten(), examples.valid.flatten()
        count = valid.sum().clamp(min=1)
        weights = examples.class_weights(self.train_cfg["pos_weight"]).flatten()
        deltas = deltas.view(len(labels), -1, 4)
        deltas = ragged.take(deltas, labels.clamp(max=deltas.shape[1] - 1)[:, None])[:, 0]
        return {
            "loss_cls": head.loss_cls(logits, labels, weights, avg_factor=count),
            "acc": ((logits.argmax(1) == labels) & valid).sum() * 100 / count,
            "loss_bbox": examples.regression_loss(head.loss_bbox, deltas, count),
        }

    def mask_losses(
        self, x: Pyramid, examples: MaskExamples | None, sizes: Sequence[int] | None = None
    ) -> dict[str, Tensor]:
        """Return `loss_mask`, if there are masks.

        A mask RoI costs many box RoIs, so only the positives are run. The host waits for their
        `counts`, unless it is given `sizes` that are at least as large.
        """
        if examples is None:
            return {}
        rois, blocks = sizes or transfer.read(examples.counts)
        targets = mask_branch.targets(examples, rois, blocks, self.train_cfg)
        features = pool(self.mask_roi_extractor, x, examples.rois[:rois])
        logits = mask_branch.own_class_logits(self.mask_head, features, examples.labels[:rois])
        return {"loss_mask": mask_branch.loss(self.mask_head, logits, targets, examples.counts[0])}

    def _detect_boxes(
        self, x: Pyramid, proposals: Proposals, frames: Frames, cfg: ConfigType, rescale: bool
    ) -> InstanceList:
        outputs = self.score_proposals(x, proposals, frames)
        logits, deltas, coder = (
            outputs["cls_score"],
            outputs["bbox_pred"],
            self.bbox_head.bbox_coder,
        )
        return select_detections(proposals, logits, deltas, frames, coder, cfg, rescale)

    def detect(
        self,
        x: Pyramid,
        proposals: Proposals,
        frames: Frames,
        metas: list[dict[str, Any]],
        rescale: bool,
    ) -> InstanceList:
        """Return each image's detections, in its original pixels if `rescale` is set."""
        early = rescale and not self.with_mask
        found = self._detect_boxes(x, proposals, frames, self.test_cfg, early)
        return self.predict_mask(x, metas, found, rescale) if self.with_mask else found

    def predict_bbox(
        self,
        x: Sequence[Tensor],
        batch_img_metas: list[dict[str, Any]],
        rpn_results_list: InstanceList,
        rcnn_test_cfg: ConfigType,
        rescale: bool = False,
    ) -> InstanceList:
        """Return each image's `bboxes`, `scores` and `labels`, best first."""
        proposals, frames = Proposals.of(rpn_results_list), Frames.of(batch_img_metas, x[0].device)
        return self._detect_boxes(Pyramid(x), proposals, frames, rcnn_test_cfg, rescale)

    def predict_mask(
        self,
        x: Pyramid | Sequence[Tensor],
        batch_img_metas: list[dict[str, Any]],
        results_list: InstanceList,
        rescale: bool = False,
    ) -> InstanceList:
        """Add `masks` to detections given in the network's pixels, and rescale them if asked."""
        rois = bbox2roi([results.bboxes for results in results_list])
        features = pool(self.mask_roi_extractor, x if isinstance(x, Pyramid) else Pyramid(x), rois)
        labels = torch.cat([results.labels for results in results_list])
        masks = mask_branch.own_class_logits(self.mask_head, features, labels).detach().sigmoid()
        per_image = masks.split([len(results) for results in results_list])
        for results, own, meta in zip(results_list, per_image, batch_img_metas, strict=True):
            mask_branch.paste(results, own, meta, self.test_cfg, rescale)
        return results_list
