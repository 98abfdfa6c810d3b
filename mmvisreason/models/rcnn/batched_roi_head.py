"""The second stage of Faster and Mask R-CNN, a batch at a time."""

from collections.abc import Sequence
from typing import Any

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
from mmdet.structures.bbox import bbox2roi, get_box_tensor
from mmdet.utils import ConfigType, InstanceList
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from mmvisreason.models.rcnn import mask_branch
from mmvisreason.models.rcnn.detections import select_detections
from mmvisreason.models.rcnn.options import Options
from mmvisreason.models.rcnn.targets import Examples, draw_examples
from mmvisreason.ops import ragged, transfer
from mmvisreason.ops.linear import linear
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.ops.roi_align import roi_align, roi_levels
from mmvisreason.registry import MODELS

_OPTIONS = Options("BatchedRoIHead", "StandardRoIHead")


def pool(extractor: SingleRoIExtractor, x: Sequence[Tensor], rois: Tensor) -> Tensor:
    """Compute `extractor(x, rois)` for (R, 5) RoIs, as channels-last (R, C, size, size)."""
    layer, strides = extractor.roi_layers[0], extractor.featmap_strides
    rois = rois.detach().float()
    levels = roi_levels(rois[:, 1:], extractor.finest_scale, len(strides))
    size = layer.output_size[0]
    return roi_align(Pyramid.of(x), rois, levels, strides, size, layer.sampling_ratio)


def boxes_of(proposals: InstanceList) -> list[Tensor]:
    """Return each image's float32 (n, 4) boxes."""
    return [get_box_tensor(image.bboxes).float() for image in proposals]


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
            features = linear(features, layer.weight, layer.bias).relu()
        return features

    def _bbox_forward(self, x: Sequence[Tensor], rois: Tensor) -> dict[str, Tensor]:
        """Map (R, 5) RoIs to `bbox_feats`, `shared_feats`, and float32 scores and deltas."""
        features = pool(self.bbox_roi_extractor, x, rois)
        shared = self.shared_features(features)
        logits, deltas = self.bbox_head.fc_cls(shared), self.bbox_head.fc_reg(shared)
        outputs = {"cls_score": logits.float(), "bbox_pred": deltas.float()}
        return outputs | {"bbox_feats": features, "shared_feats": shared}

    def score_proposals(
        self, x: Sequence[Tensor], proposals: Sequence[Tensor], metas: Sequence[dict[str, Any]]
    ) -> dict[str, Tensor]:
        """Return the `cls_score` and `bbox_pred` that each image's (n, 4) boxes are judged by."""
        return self._bbox_forward(x, bbox2roi(proposals))

    def sample(self, proposals: InstanceList, samples: SampleList) -> tuple[Examples, Tensor]:
        """Draw the training RoIs, and return them with their (B, S) labels; background is last."""
        priors, valid = ragged.pad_with_mask(boxes_of(proposals))
        examples = draw_examples(
            priors, valid, samples, self.bbox_assigner, self.bbox_sampler, self.bbox_head.bbox_coder
        )
        labels = ragged.pad([image.gt_instances.labels for image in samples])
        labels = labels.gather(1, examples.objects)
        return examples, labels.masked_fill(~examples.positive, self.bbox_head.num_classes)

    def loss(
        self, x: Sequence[Tensor], rpn_results_list: InstanceList, batch_data_samples: SampleList
    ) -> dict[str, Tensor]:
        """Return mmdet's losses and accuracy. The proposals are left as they are."""
        x = Pyramid.of(x)
        examples, labels = self.sample(rpn_results_list, batch_data_samples)
        outputs = self._bbox_forward(x, as_rois(examples.boxes))
        losses = self.box_losses(outputs["cls_score"], outputs["bbox_pred"], examples, labels)
        if self.with_mask:
            losses |= self.mask_losses(x, examples, labels, batch_data_samples)
        return losses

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
        self, x: Sequence[Tensor], examples: Examples, labels: Tensor, samples: SampleList
    ) -> dict[str, Tensor]:
        """Return `loss_mask`. A mask RoI costs many box RoIs, so only the positives are run."""
        positive = examples.positive.flatten()
        (count,) = transfer.read(positive.sum())
        chosen = positive.nonzero_static(size=count)[:, 0]
        rois = as_rois(examples.boxes)[chosen]
        objects = examples.objects.flatten()[chosen]
        targets = mask_branch.targets(rois, objects, samples, self.train_cfg)
        features = pool(self.mask_roi_extractor, x, rois)
        logits = mask_branch.own_class_logits(self.mask_head, features, labels.flatten()[chosen])
        return {"loss_mask": mask_branch.loss(self.mask_head, logits, targets)}

    def predict(
        self,
        x: Sequence[Tensor],
        rpn_results_list: InstanceList,
        batch_data_samples: SampleList,
        rescale: bool = False,
    ) -> InstanceList:
        """Return each image's detections, in its original pixels if `rescale` is set."""
        return super().predict(Pyramid.of(x), rpn_results_list, batch_data_samples, rescale)

    def predict_bbox(
        self,
        x: Sequence[Tensor],
        batch_img_metas: list[dict[str, Any]],
        rpn_results_list: InstanceList,
        rcnn_test_cfg: ConfigType,
        rescale: bool = False,
    ) -> InstanceList:
        """Return each image's `bboxes`, `scores` and `labels`, best first."""
        proposals = boxes_of(rpn_results_list)
        outputs = self.score_proposals(x, proposals, batch_img_metas)
        return select_detections(
            proposals,
            outputs["cls_score"],
            outputs["bbox_pred"],
            batch_img_metas,
            self.bbox_head.bbox_coder,
            rcnn_test_cfg,
            rescale,
        )

    def predict_mask(
        self,
        x: Sequence[Tensor],
        batch_img_metas: list[dict[str, Any]],
        results_list: InstanceList,
        rescale: bool = False,
    ) -> InstanceList:
        """Add `masks` to detections given in the network's pixels, and rescale them if asked."""
        features = pool(self.mask_roi_extractor, x, bbox2roi([r.bboxes for r in results_list]))
        labels = torch.cat([results.labels for results in results_list])
        masks = mask_branch.own_class_logits(self.mask_head, features, labels).detach().sigmoid()
        per_image = masks.split([len(results) for results in results_list])
        for results, own, meta in zip(results_list, per_image, batch_img_metas, strict=True):
            mask_branch.paste(results, own, meta, self.test_cfg, rescale)
        return results_list
