"""IVR as the second stage of Faster and Mask R-CNN. The paper has no such form.

The sampled RoIs must not write the memory: the sampler picks them by their labels and adds the
objects themselves, so a memory of theirs would give the answers away, in training alone. A context
that is chosen from the raw proposals writes, by one rule in training and testing.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import InstanceList
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.models.ivr.explanation import Explanation, explain
from mmvisreason.models.ivr.graph_choice import choose_graph
from mmvisreason.models.ivr.reasoning import Predictions, Reasoning, is_on
from mmvisreason.models.ivr.regions import Regions
from mmvisreason.models.rcnn.batched_roi_head import BatchedRoIHead, as_rois, boxes_of
from mmvisreason.ops import ragged
from mmvisreason.ops.crop_paste import PATCH
from mmvisreason.ops.nms import grouped_nms
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.registry import MODELS

Outputs = dict[str, Tensor]
_INPUTS = ("bbox_feats", "shared_feats", "cls_score")


class Context(NamedTuple):
    """Each image's (k, 4) context boxes, and the box head's outputs for all W of them."""

    boxes: list[Tensor]
    outputs: Outputs


def _objectness(logits: Tensor) -> Tensor:
    return (1 - logits.detach().softmax(1)[:, -1]).nan_to_num(0)


@MODELS.register_module()
class IVRRoIHead(BatchedRoIHead):
    """`BatchedRoIHead`, with reasoning on its class scores. Untrained, it changes no detection.

    Args:
        reasoning: The arguments of `Reasoning`, which is always residual here.
        context_size: How many proposals of an image write.
        context_iou: The most that two of them may overlap.
    """

    needs = staticmethod(choose_graph)

    def __init__(
        self,
        *args: Any,
        reasoning: Mapping[str, Any],
        context_size: int = 128,
        context_iou: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        head = self.bbox_head
        if tuple(head.roi_feat_size) != (PATCH, PATCH) or context_size < 1 or context_iou >= 1:
            raise InputError(
                f"IVRRoIHead needs a roi_feat_size of {PATCH}, a context_size of at least 1 and "
                "a context_iou below 1."
            )
        if not (is_on("reasoning", reasoning) and reasoning.get("residual", True)):
            raise InputError("IVRRoIHead's reasoning is residual. For none, use BatchedRoIHead.")
        self.context_size, self.context_iou = context_size, context_iou
        widths = head.in_channels, head.fc_cls.in_features, head.num_classes
        self.reasoning = Reasoning(*widths, True, **{**reasoning, "residual": True})

    def choose_context(
        self, x: Sequence[Tensor], proposals: Sequence[Tensor], outputs: Outputs | None = None
    ) -> Context:
        """Keep the proposals that the box head takes most for objects, given its `outputs`."""
        with torch.no_grad():
            outputs = outputs or self._bbox_forward(x, bbox2roi(proposals))
        torch.clear_autocast_cache()  # PyTorch 2.10 would reuse those casts, without a gradient.
        lengths = [len(own) for own in proposals]
        boxes, valid = ragged.pad_with_mask(proposals)
        scores = ragged.pad(_objectness(outputs["cls_score"]).split(lengths))
        kept = grouped_nms(boxes, scores, torch.zeros_like(valid), valid, self.context_iou)
        kept = [own[: self.context_size] for own in kept]
        chosen = [own[index] for own, index in zip(proposals, kept, strict=True)]
        if self.reasoning.train_features and torch.is_grad_enabled():
            return Context(chosen, self._bbox_forward(x, bbox2roi(chosen)))
        rows = torch.cat([index + sum(lengths[:image]) for image, index in enumerate(kept)])
        return Context(chosen, {key: outputs[key][rows] for key in _INPUTS})

    def reason(
        self,
        context: Context,
        queries: Sequence[Tensor],
        outputs: Outputs,
        metas: Sequence[dict[str, Any]],
    ) -> tuple[Regions, Predictions]:
        """Predict for the context and then for each image's `queries`, which only read."""
        crops, vectors, logits = (context.outputs[key] for key in _INPUTS)
        regions = Regions(context.boxes, metas, queries, _objectness(logits))
        local = self.reasoning.local_module
        if local and not local.memory:
            crops = torch.cat([crops, outputs["bbox_feats"]])
        vectors = torch.cat([vectors, outputs["shared_feats"]])
        logits = torch.cat([logits, outputs["cls_score"]])
        return regions, self.reasoning(regions, crops.permute(0, 2, 3, 1), vectors, logits)

    def loss(
        self, x: Sequence[Tensor], rpn_results_list: InstanceList, batch_data_samples: SampleList
    ) -> dict[str, Tensor]:
        """Return the plain head's losses, and the reasoning's on the same sampled RoIs."""
        x, samples = Pyramid.of(x), batch_data_samples
        context = self.choose_context(x, boxes_of(rpn_results_list))
        examples, labels = self.sample(rpn_results_list, samples)
        outputs = self._bbox_forward(x, as_rois(examples.boxes))
        losses = self.box_losses(outputs["cls_score"], outputs["bbox_pred"], examples, labels)
        metas = [sample.metainfo for sample in samples]
        regions, predictions = self.reason(context, examples.boxes.unbind(), outputs, metas)
        weights = examples.class_weights(self.train_cfg["pos_weight"])
        targets = (F.pad(own.flatten(), (regions.writers, 0)) for own in (labels, weights))
        losses |= self.reasoning.losses(regions, predictions, *targets)
        if self.with_mask:
            losses |= self.mask_losses(x, examples, labels, samples)
        return losses

    def score_proposals(
        self, x: Sequence[Tensor], proposals: Sequence[Tensor], metas: Sequence[dict[str, Any]]
    ) -> Outputs:
        """Return the plain head's outputs, with the final logits as `cls_score`."""
        outputs = super().score_proposals(x, proposals, metas)
        context = self.choose_context(x, proposals, outputs)
        regions, predictions = self.reason(context, proposals, outputs, metas)
        return outputs | {"cls_score": predictions.final[regions.writers :]}

    @torch.no_grad()
    def explain(
        self, x: Sequence[Tensor], proposals: InstanceList, samples: SampleList
    ) -> list[Explanation]:
        """Return how the context of each image was decided, from the features and proposals."""
        context = self.choose_context(Pyramid.of(x), boxes_of(proposals))
        metas = [sample.metainfo for sample in samples]
        nothing = {key: value[:0] for key, value in context.outputs.items()}
        queries = [own[:0] for own in context.boxes]
        return explain(self.reasoning, *self.reason(context, queries, nothing, metas))
