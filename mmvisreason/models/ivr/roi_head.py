"""IVR as the second stage of Faster and Mask R-CNN. The paper has no such form.

The sampled RoIs must not write the memory: the sampler picks them by their labels and adds the
objects themselves, so a memory of theirs would give the answers away, in training alone. A context
that is chosen from the raw proposals writes, by one rule in training and testing.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.models.ivr.explanation import Explanation, explain
from mmvisreason.models.ivr.graph_choice import choose_graph
from mmvisreason.models.ivr.reasoning import Predictions, Reasoning, is_on
from mmvisreason.models.ivr.regions import Regions
from mmvisreason.models.rcnn.batch import Frames, Proposals
from mmvisreason.models.rcnn.batched_roi_head import BatchedRoIHead, Sampled, as_rois
from mmvisreason.ops import ragged
from mmvisreason.ops.crop_paste import PATCH
from mmvisreason.ops.gradients import no_gradient
from mmvisreason.ops.nms import suppress
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.registry import MODELS

Outputs = dict[str, Tensor]
_INPUTS = ("bbox_feats", "shared_feats", "cls_score")


class Context(NamedTuple):
    """K slots an image, and the box head's outputs for all B × K of them."""

    slots: Proposals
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
        self, x: Pyramid, proposals: Proposals, outputs: Outputs | None = None
    ) -> Context:
        """Keep the proposals that the box head takes most for objects, given its `outputs`."""
        with no_gradient():
            outputs = outputs or self.box_outputs(x, as_rois(proposals.boxes))
        images, count = proposals.valid.shape
        scores = _objectness(outputs["cls_score"]).view(images, count)
        order = scores.argsort(dim=1, descending=True, stable=True)
        boxes = ragged.take(proposals.boxes, order)
        kept = suppress(boxes, proposals.valid.gather(1, order), self.context_iou)
        best = ragged.marked_first(kept, self.context_size)
        slots = Proposals(ragged.take(boxes, best), kept.gather(1, best))
        if self.reasoning.train_features and torch.is_grad_enabled():
            return Context(slots, self.box_outputs(x, as_rois(slots.boxes)))
        firsts = torch.arange(0, images * count, count, device=best.device)
        rows = (order.gather(1, best) + firsts[:, None]).flatten()
        return Context(slots, {key: outputs[key][rows] for key in _INPUTS})

    def reason(
        self, x: Pyramid, context: Context, queries: Tensor, outputs: Outputs, frames: Frames
    ) -> tuple[Regions, Predictions]:
        """Predict for the context and then for the (B, S, 4) `queries`, which only read."""
        crops, vectors, logits = (context.outputs[key] for key in _INPUTS)
        writers, present, _ = context.slots
        canvas = [
            side * self.bbox_roi_extractor.featmap_strides[0] for side in x.levels[0].shape[2:]
        ]
        trust = _objectness(logits) * present.flatten()
        regions = Regions(writers.unbind(), frames, canvas, queries.unbind(), trust, present)
        local = self.reasoning.local_module
        if local is not None and not local.memory:
            crops = torch.cat([crops, outputs["bbox_feats"]])
        vectors = torch.cat([vectors, outputs["shared_feats"]])
        logits = torch.cat([logits, outputs["cls_score"]])
        return regions, self.reasoning(regions, crops.permute(0, 2, 3, 1), vectors, logits)

    def further_losses(
        self, x: Pyramid, proposals: Proposals, frames: Frames, sampled: Sampled
    ) -> dict[str, Tensor]:
        """Return the reasoning's losses on the sampled RoIs."""
        examples, labels, outputs = sampled
        context = self.choose_context(x, proposals)
        regions, predictions = self.reason(x, context, examples.boxes, outputs, frames)
        weights = examples.class_weights(self.train_cfg["pos_weight"])
        targets = (F.pad(own.flatten(), (regions.writers, 0)) for own in (labels, weights))
        return self.reasoning.losses(regions, predictions, *targets)

    def score_proposals(self, x: Pyramid, proposals: Proposals, frames: Frames) -> Outputs:
        """Return the plain head's outputs, with the final logits as `cls_score`."""
        outputs = super().score_proposals(x, proposals, frames)
        context = self.choose_context(x, proposals, outputs)
        regions, predictions = self.reason(x, context, proposals.boxes, outputs, frames)
        return outputs | {"cls_score": predictions.final[regions.writers :]}

    @torch.no_grad()
    def explain(
        self, x: Sequence[Tensor], proposals: InstanceList, samples: SampleList
    ) -> list[Explanation]:
        """Return how the context of each image was decided, from the features and proposals."""
        pyramid = Pyramid(x)
        context = self.choose_context(pyramid, Proposals.of(proposals))
        frames = Frames.of([sample.metainfo for sample in samples], x[0].device)
        nothing = {key: value[:0] for key, value in context.outputs.items()}
        queries = context.slots.boxes[:, :0]
        return explain(self.reasoning, *self.reason(pyramid, context, queries, nothing, frames))
