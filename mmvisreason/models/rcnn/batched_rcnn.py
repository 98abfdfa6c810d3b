"""The two-stage detector around the batched heads."""

from typing import Any

from mmdet.models.detectors import TwoStageDetector
from mmdet.structures import SampleList
from torch import Tensor

from mmvisreason.models.rcnn.batched_rpn_head import BatchedRPNHead
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.registry import MODELS


@MODELS.register_module()
class BatchedRCNN(TwoStageDetector):
    """mmdet's `FasterRCNN` or, with a mask head, `MaskRCNN`, with their arguments and weights.

    Both stages share one packed pyramid, and the samples are not copied for the first. With
    another RPN head than `BatchedRPNHead`, it is mmdet's detector.
    """

    @property
    def _batched(self) -> bool:
        return self.with_rpn and isinstance(self.rpn_head, BatchedRPNHead)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        """Map (B, 3, H, W) images to the levels of the pyramid."""
        levels = super().extract_feat(batch_inputs)
        return Pyramid.of(levels) if self._batched else levels

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """Return the losses of both stages, under mmdet's keys."""
        if not self._batched:
            return super().loss(batch_inputs, batch_data_samples)
        x = self.extract_feat(batch_inputs)
        proposal_cfg = self.train_cfg.get("rpn_proposal")
        losses, proposals = self.rpn_head.loss_and_predict(x, batch_data_samples, proposal_cfg)
        return losses | self.roi_head.loss(x, proposals, batch_data_samples)

    def compile_static(self, **kwargs: Any) -> None:
        """Compile the parts whose shapes depend on the padded batch alone, with these options.

        They are the backbone, the neck and the dense RPN head. State-dict keys do not change.
        """
        for name in ("backbone", "neck", "rpn_head"):
            if hasattr(self, name):
                getattr(self, name).compile(**kwargs)
