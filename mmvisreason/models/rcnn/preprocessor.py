"""Turns the loader's output into a channels-last batch, without making the host wait."""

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


def _round_up(shape: tuple[int, ...], divisor: int) -> tuple[int, ...]:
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
    """

    def __init__(self, *args: Any, valid_size_divisor: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _OPTIONS.part("data_preprocessor", self, boxtype2tensor=True, batch_augments=None)
        self.valid_size_divisor = valid_size_divisor

    def _upload(self, value: Any) -> Any:
        """Copy a sample to the device. The loader does not pin the tensors inside it."""
        if isinstance(value, BaseBoxes):
            value = value.tensor
        if isinstance(value, Tensor):
            return transfer.upload(value, self.device)
        if not isinstance(value, BaseDataElement):
            return value
        fields = {key: self._upload(field) for key, field in value.items()}
        return type(value)(metainfo=value.metainfo, **fields)

    def _stack(self, images: list[Tensor], divisor: int) -> Tensor:
        largest = tuple(max(image.shape[dim] for image in images) for dim in (1, 2))
        batch = torch.empty(
            (len(images), len(images[0]), *_round_up(largest, divisor)),
            device=self.device,
            memory_format=torch.channels_last,
        ).fill_(self.pad_value)
        for slot, image in zip(batch, images, strict=True):
            image = transfer.upload(image, self.device)
            if self._channel_conversion:
                image = image.flip(0)
            if self._enable_normalize:
                image = (image.float() - self.mean).div_(self.std)
            slot[:, : image.shape[1], : image.shape[2]] = image
        return batch

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        """Map (C, h, w) `inputs` to one float32 (B, C, H, W) batch, with new `data_samples`."""
        images = list(data["inputs"])
        divisor = self.valid_size_divisor or self.pad_size_divisor
        batch = self._stack(images, self.pad_size_divisor if training else divisor)
        if data.get("data_samples") is None:
            return {"inputs": batch, "data_samples": None}
        samples = [self._upload(sample) for sample in data["data_samples"]]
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
