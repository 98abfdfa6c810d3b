"""IVR on given boxes, as in the paper."""

import math
import operator
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS as PARTS
from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.errors import InputError
from mmvisreason.models.ivr.explanation import Explanation, explain
from mmvisreason.models.ivr.graph_choice import choose_graph
from mmvisreason.models.ivr.layers import SMALL, dense
from mmvisreason.models.ivr.missing import MissingRegions
from mmvisreason.models.ivr.reasoning import Predictions, Reasoning, is_on, mean_by_image
from mmvisreason.models.ivr.regions import Grid, Regions
from mmvisreason.models.rcnn.batch import Frames
from mmvisreason.models.rcnn.detections import to_original
from mmvisreason.problems import fault
from mmvisreason.registry import MODELS

MAX_REGIONS = 2000  # In an image. The edges between them grow with the square.
TOO_MANY_REGIONS = (f"an image has over {MAX_REGIONS} regions", "Cut it into tiles")


@MODELS.register_module()
class RegionClassifier(BaseDetector):
    """Labels the boxes of `gt_instances`, which are in the network's pixels in testing too.

    Args:
        backbone: A ResNet, ours or mmdet's. All stages but the last run on the image, and the
            last on each region's crop.
        reasoning: The arguments of `Reasoning`, or None for the baseline alone.
        clamp: Let crops at the image's edge read its border; the authors' read zeros.
        crowds: Take crowd boxes for regions too, as the authors' code does on COCO.
        missing: The arguments of `MissingRegions`, for testing.
    """

    class_layers = ("fc_cls",)
    needs = staticmethod(choose_graph)

    def __init__(
        self,
        backbone: Mapping[str, Any],
        num_classes: int,
        reasoning: Any = None,
        clamp: bool = False,
        crowds: bool = False,
        missing: Mapping[str, Any] | None = None,
        data_preprocessor: Mapping[str, Any] | None = None,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = PARTS.build(backbone)
        if type(self.backbone).__name__ != "ResNet" or self.backbone.num_stages < 2:
            raise InputError(
                "RegionClassifier runs the last stage of a ResNet on each region. Make "
                "backbone.type 'mmvisreason.ResNet' or 'ResNet', with two stages or more."
            )
        stages = self.backbone.num_stages
        self.stages = [getattr(self.backbone, f"layer{stage + 1}") for stage in range(stages)]
        self.stride = 4 * math.prod(self.backbone.strides[: stages - 1])
        convolutions = [m for m in self.stages[-1][-1].modules() if isinstance(m, nn.Conv2d)]
        crop_channels, width = self.stages[-1][0].conv1.in_channels, convolutions[-1].out_channels
        self.fc_cls = dense(width, num_classes, std=SMALL)
        self.reasoning: Any = None
        if is_on("reasoning", reasoning):
            self.reasoning = Reasoning(crop_channels, width, num_classes, False, **reasoning)
        self.clamp, self.crowds = clamp, crowds
        self.missing = MissingRegions(**missing) if missing else None

    def extract_feat(self, batch_inputs: Tensor) -> Tensor:
        """Map (B, 3, H, W) images to the input of the last stage."""
        net = self.backbone
        if callable(getattr(net, "parts", None)):
            x = net.stem(batch_inputs)
        else:
            x = net.stem(batch_inputs) if net.deep_stem else net.norm1(net.conv1(batch_inputs))
            x = net.maxpool(x).relu()
        return self._run_stages(self.stages[:-1], x)

    def _run_stages(self, stages: Sequence[Any], x: Tensor) -> Tensor:
        # mmdet's blocks see to `with_cp` themselves.
        run = getattr(self.backbone, "run_block", operator.call)
        for block in chain(*stages):
            x = run(block, x)
        return x

    def compile_static(self, **kwargs: Any) -> None:
        """Compile what runs on the whole image, with these options."""
        self.extract_feat = torch.compile(self.extract_feat, **kwargs)  # type: ignore[method-assign]

    def _given(self, sample: Any, field: str) -> Tensor:
        parts = [sample.gt_instances, *([sample.ignored_instances] if self.crowds else [])]
        return torch.cat([part[field] for part in parts])

    def _boxes(self, samples: SampleList) -> list[Tensor]:
        boxes = [get_box_tensor(self._given(sample, "bboxes")).float() for sample in samples]
        for own, sample in zip(boxes, samples, strict=True):
            if len(own) > MAX_REGIONS:
                fault(sample.get("img_path", ""), *TOO_MANY_REGIONS)
        return boxes

    def baseline(self, images: Tensor, regions: Regions) -> tuple[Tensor, Tensor, Tensor]:
        """Return the (R, 7, 7, F) crops, (R, V) vectors and float32 (R, C) logits."""
        maps = self.extract_feat(images).permute(0, 2, 3, 1)
        crops = Grid(regions, self.stride, maps.shape[1:3]).crop(self.clamp)(maps)
        vectors = self._run_stages(self.stages[-1:], crops.permute(0, 3, 1, 2)).mean((2, 3))
        return crops, vectors, self.fc_cls(vectors).float()

    def _run(
        self, images: Tensor, samples: SampleList, boxes: list[Tensor]
    ) -> tuple[Regions, Predictions]:
        frames = Frames.of([sample.metainfo for sample in samples], images.device)
        regions = Regions(boxes, frames, images.shape[2:])
        crops, vectors, logits = self.baseline(images, regions)
        if self.reasoning:
            return regions, self.reasoning(regions, crops, vectors, logits)
        whole = logits.new_ones(len(logits), 1)
        return regions, Predictions({"baseline": logits}, whole, logits, [], None)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> Tensor:
        """Return the final (R, C) logits."""
        return self._run(batch_inputs, batch_data_samples, self._boxes(batch_data_samples))[1].final

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """Return the baseline's `loss_cls`, the reasoning's losses, and the final accuracy in %."""
        samples = batch_data_samples
        regions, predictions = self._run(batch_inputs, samples, self._boxes(samples))
        labels = torch.cat([self._given(sample, "labels") for sample in samples])
        errors = F.cross_entropy(predictions.logits["baseline"], labels, reduction="none")
        weights = torch.ones_like(errors)
        losses = {"loss_cls": mean_by_image(regions, errors, weights)}
        if self.reasoning:
            losses |= self.reasoning.losses(regions, predictions, labels, weights)
        right = (predictions.final.argmax(1) == labels).sum()
        return losses | {"acc": right * 100 / max(len(labels), 1)}

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> SampleList:
        """Set each sample's `pred_instances`, with a row for each region that is not missing.

        Its fields are `bboxes` in the pixels of the image file, `labels`, `scores`, `index` among
        the given regions, and (R, S, C) `probabilities` for the S `stages` in its meta information,
        which end with `final`. With labels in the sample, `truth` repeats them.
        """
        samples, boxes = batch_data_samples, self._boxes(batch_data_samples)
        originals = [to_original(own, s.metainfo) for own, s in zip(boxes, samples, strict=True)]
        kept = [torch.arange(len(own), device=own.device) for own in boxes]
        if self.missing:
            kept = [self.missing.kept(o, s.img_id) for o, s in zip(originals, samples, strict=True)]
        early = self.missing is not None and self.missing.mode == "pre"
        if early:
            boxes = [own[index] for own, index in zip(boxes, kept, strict=True)]
        _, predictions = self._run(batch_inputs, samples, boxes)
        parts = predictions.probabilities().split(list(map(len, boxes)))
        for sample, own, original, index in zip(samples, parts, originals, kept, strict=True):
            own = own if early else own[index]
            scores, labels = own[:, -1].max(1)
            found = InstanceData(
                metainfo=dict(stages=list(predictions.stages), given=len(original)),
                bboxes=original[index],
                labels=labels,
                scores=scores,
                index=index,
                probabilities=own,
            )
            if "labels" in sample.gt_instances:
                found.truth = self._given(sample, "labels")[index]
            sample.pred_instances = found
        return samples

    @torch.no_grad()
    def explain(self, inputs: Tensor, data_samples: SampleList) -> list[Explanation]:
        """Return how each image's regions were decided, for a preprocessed batch."""
        regions, predictions = self._run(inputs, data_samples, self._boxes(data_samples))
        return explain(self.reasoning, regions, predictions)
