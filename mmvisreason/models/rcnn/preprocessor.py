"""Turns the loader's output into a channels-last batch, without making the host wait."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.data_preprocessors import DetDataPreprocessor
from mmdet.structures.bbox import BaseBoxes
from mmdet.structures.mask import BitmapMasks
from mmengine.structures import BaseDataElement
from torch import Tensor

from mmvisreason.models.rcnn.options import Options
from mmvisreason.ops import transfer
from mmvisreason.ops.rect_masks import RectMasks, rectangles_of
from mmvisreason.registry import MODELS

_OPTIONS = Options("ChannelsLastPreprocessor", "DetDataPreprocessor")


def _round_up(shape: Sequence[int], divisor: int) -> tuple[int, ...]:
    return tuple(-(-side // divisor) * divisor for side in shape)


@MODELS.register_module()
class ChannelsLastPreprocessor(DetDataPreprocessor):
    """mmdet's `DetDataPreprocessor`, with its arguments and results.

    With `pad_mask`, bitmap masks come out as `RectMasks`, whose padding costs nothing.

    Args:
        valid_size_divisor: Each image's `pad_shape`, inside which anchors are trained, is its size
            rounded up to this. By default that is `pad_size_divisor`; setting it lets batches be
            padded more coarsely without training on more padding. Outside training, batches are
            padded to this alone, since padding moves the detections.

    Attributes:
        canvases: The (height, width) that training batches may have. A batch is padded to the
            smallest that holds it, if any does.
        uploads_truth: A detector that gathers the annotations on the host turns this off.
    """

    def __init__(self, *args: Any, valid_size_divisor: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _OPTIONS.part("data_preprocessor", self, boxtype2tensor=True, batch_augments=None)
        self.valid_size_divisor = valid_size_divisor
        self.canvases: Sequence[tuple[int, ...]] = ()
        self.uploads_truth = True

    def padded_shape(self, images: Sequence[Tensor], training: bool = False) -> tuple[int, ...]:
        """Return the height and width of the batch that (C, h, w) `images` are put into."""
        divisor = (not training and self.valid_size_divisor) or self.pad_size_divisor
        shape = _round_up([max(image.shape[dim] for image in images) for dim in (1, 2)], divisor)
        holding = (own for own in self.canvases if training and all(map(operator.ge, own, shape)))
        return min(holding, key=math.prod, default=shape)

    def _upload(self, value: Any) -> Any:
        """Copy a sample to the device."""
        if isinstance(value, BaseBoxes):
            value = value.tensor
        if isinstance(value, Tensor):
            return transfer.upload(value, self.device)
        if not isinstance(value, BaseDataElement):
            return value
        fields = {key: self._upload(field) for key, field in value.items()}
        return type(value)(metainfo=value.metainfo, **fields)

    def _stack(self, images: list[Tensor], shape: tuple[int, ...]) -> Tensor:
        batch = torch.empty(
            (len(images), len(images[0]), *shape),
            device=self.device,
            memory_format=torch.channels_last,
        ).fill_(self.pad_value)
        for slot, image in zip(batch, images, strict=True):
            image = transfer.upload(image, self.device)
            if self._channel_conversion:
                image = image.flip(0)
            slot = slot[:, : image.shape[1], : image.shape[2]]
            if self._enable_normalize:
                torch.div(image - self.mean, self.std, out=slot)
            else:
                slot.copy_(image)
        return batch

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        """Map (C, h, w) `inputs` to one float32 (B, C, H, W) batch, with its `data_samples`."""
        images = list(data["inputs"])
        divisor = self.valid_size_divisor or self.pad_size_divisor
        batch = self._stack(images, self.padded_shape(images, training))
        samples = data.get("data_samples")
        if samples is None:
            return {"inputs": batch, "data_samples": None}
        if self.uploads_truth or not training:
            samples = [self._upload(sample) for sample in samples]
        for sample, image in zip(samples, images, strict=True):
            pad_shape = _round_up(image.shape[1:], divisor)
            sample.set_metainfo(
                {"batch_input_shape": tuple(batch.shape[2:]), "pad_shape": pad_shape}
            )
        if training and self.pad_mask:
            for sample in samples:
                masks = sample.gt_instances.get("masks")
                if isinstance(masks, BitmapMasks):
                    rects = rectangles_of(masks)
                    sample.gt_instances.masks = RectMasks.from_rects(
                        rects, masks.height, masks.width
                    )
            self.pad_gt_masks(samples)
        if training and self.pad_seg:
            self.pad_gt_sem_seg(samples)
        return {"inputs": batch, "data_samples": samples}
