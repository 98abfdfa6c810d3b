"""The two-stage detector around the batched heads."""

from typing import Any, NamedTuple

import torch
from mmdet.models.detectors import TwoStageDetector
from mmdet.structures import SampleList
from torch import Tensor

from mmvisreason.models.rcnn.batch import Frames, Proposals, Truth
from mmvisreason.models.rcnn.batched_roi_head import BatchedRoIHead
from mmvisreason.models.rcnn.batched_rpn_head import BatchedRPNHead
from mmvisreason.models.rcnn.mask_branch import MaskExamples
from mmvisreason.models.rcnn.preprocessor import ChannelsLastPreprocessor
from mmvisreason.models.rcnn.targets import ignores_crowds
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.registry import MODELS

_ENTRIES = ("loss", "loss_and_predict", "predict", "predict_bbox", "predict_by_feat")


class BoxStage(NamedTuple):
    """All losses but the masks', and what that one needs. No size here depends on the data."""

    losses: dict[str, Tensor]
    proposals: Proposals
    pyramid: Pyramid
    for_masks: MaskExamples | None


def _keeps_entries(head: Any, kind: type) -> bool:
    """Tell whether `head` is a `kind` that overrides none of the methods that mmdet calls."""
    names = (name for name in _ENTRIES if hasattr(kind, name))
    return isinstance(head, kind) and all(getattr(type(head), n) is getattr(kind, n) for n in names)


@MODELS.register_module()
class BatchedRCNN(TwoStageDetector):
    """mmdet's `FasterRCNN` or, with a mask head, `MaskRCNN`, with their arguments and weights.

    With other heads than the two batched ones, it is mmdet's detector.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.is_batched and isinstance(self.data_preprocessor, ChannelsLastPreprocessor):
            self.data_preprocessor.uploads_truth = False

    @property
    def is_batched(self) -> bool:
        """Whether the heads hand each other whole batches, and not mmdet's lists."""
        rpn_head, roi_head = (getattr(self, name, None) for name in ("rpn_head", "roi_head"))
        return _keeps_entries(rpn_head, BatchedRPNHead) and _keeps_entries(roi_head, BatchedRoIHead)

    def truth(self, samples: SampleList, device: torch.device, slots: int = 1) -> Truth:
        """Gather what the losses need of `samples`, with at least `slots` objects an image."""
        crowds = ignores_crowds(self.rpn_head.assigner, self.roi_head.bbox_assigner)
        return Truth.of(samples, device, crowds=crowds, masks=self.with_mask, slots=slots)

    def box_stage(
        self, images: Tensor, truth: Truth, proposals: Proposals | None = None
    ) -> BoxStage:
        """Run (B, 3, H, W) `images` up to the box losses, perhaps on given `proposals`."""
        pyramid = Pyramid(self.extract_feat(images))
        proposal_cfg = self.train_cfg.get("rpn_proposal")
        rpn_losses, own = self.rpn_head.losses_and_proposals(pyramid, truth, proposal_cfg)
        box_losses, for_masks = self.roi_head.box_stage(pyramid, proposals or own, truth)
        return BoxStage(rpn_losses | box_losses, own, pyramid, for_masks)

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """Return the losses of both stages, under mmdet's keys."""
        if not self.is_batched:
            return super().loss(batch_inputs, batch_data_samples)
        stage = self.box_stage(batch_inputs, self.truth(batch_data_samples, batch_inputs.device))
        return stage.losses | self.roi_head.mask_losses(stage.pyramid, stage.for_masks)

    def parse_losses(self, losses: dict[str, Any]) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the sum of the losses, and the terms to log. Single numbers need no mean."""
        if not all(isinstance(term, Tensor) and term.ndim == 0 for term in losses.values()):
            return super().parse_losses(losses)
        total = torch.stack([term for name, term in losses.items() if "loss" in name]).sum()
        return total, {"loss": total, **losses}

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        """Set each sample's `pred_instances`, in its original pixels if `rescale` is set."""
        if not self.is_batched or batch_data_samples[0].get("proposals") is not None:
            return super().predict(batch_inputs, batch_data_samples, rescale)
        pyramid = Pyramid(self.extract_feat(batch_inputs))
        metas = [sample.metainfo for sample in batch_data_samples]
        frames = Frames.of(metas, batch_inputs.device)
        proposals = self.rpn_head.propose(*self.rpn_head(pyramid.levels), frames)
        found = self.roi_head.detect(pyramid, proposals, frames, metas, rescale)
        return self.add_pred_to_datasample(batch_data_samples, found)

    def compile_static(self, **kwargs: Any) -> None:
        """Compile the parts whose shapes depend on the padded batch alone, with these options.

        They are the backbone, the neck and the dense RPN head. State-dict keys do not change.
        """
        for name in ("backbone", "neck", "rpn_head"):
            if hasattr(self, name):
                getattr(self, name).compile(**kwargs)
