"""What the heads know of a batch of B images, as tensors whose sizes the host knows."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmvisreason.errors import InputError
from mmvisreason.ops import ragged, transfer
from mmvisreason.ops.mask_targets import MaskBlocks
from mmvisreason.ops.rect_masks import rectangles_of


class Frames(NamedTuple):
    """Each field is (B, 2) float32, for x and y.

    Attributes:
        size: Of the resized image, in pixels.
        padded: The same, rounded up. Anchors that start outside it are not trained on.
        scale: From the pixels of the image file to the network's.
    """

    size: Tensor
    padded: Tensor
    scale: Tensor

    @classmethod
    def of(cls, metas: Sequence[dict[str, Any]], device: torch.device) -> Self:
        """Read each image's `img_shape`, and its `pad_shape` and `scale_factor` if it has them."""
        fields = [
            [meta["img_shape"][1::-1] for meta in metas],
            [meta.get("pad_shape", meta["img_shape"])[1::-1] for meta in metas],
            [meta.get("scale_factor", (1, 1)) for meta in metas],
        ]
        return cls(*transfer.upload(np.array(fields, np.float32), device))

    def to_original(self, boxes: Tensor) -> Tensor:
        """Map (B, N, 4) boxes from the network's pixels to those of the image files."""
        return boxes / self.scale.repeat(1, 2)[:, None]


class Proposals(NamedTuple):
    """P slots an image, the filled ones first.

    Attributes:
        boxes: (B, P, 4) float32, and zeros in unfilled slots.
        valid: (B, P) mask of the filled slots.
        scores: (B, P), if there are any.
    """

    boxes: Tensor
    valid: Tensor
    scores: Tensor | None = None

    @classmethod
    def of(cls, images: InstanceList) -> Self:
        """Take the `bboxes` of mmdet's list."""
        boxes = ragged.pad([get_box_tensor(image.bboxes).float() for image in images])
        valid = ragged.mask_of([len(image) for image in images], boxes.shape[1])
        return cls(boxes, transfer.upload(valid, boxes.device))

    def as_list(self) -> InstanceList:
        """Return mmdet's `bboxes`, `scores`, and `labels` of 0. The host waits once."""
        assert self.scores is not None
        labels = torch.zeros_like(self.valid, dtype=torch.int64)
        return unpadded(self.valid, bboxes=self.boxes, scores=self.scores, labels=labels)


def unpadded(valid: Tensor, **fields: Tensor) -> InstanceList:
    """Split (B, N, ...) `fields` by image, without the slots after the (B, N) `valid` ones."""
    return [
        InstanceData(**{name: field[image, :count] for name, field in fields.items()})
        for image, count in enumerate(transfer.read(valid.sum(1)))
    ]


def _crowds(sample: Any) -> Tensor:
    objects = get_box_tensor(sample.gt_instances.bboxes).float()
    # In an image without objects, mmdet takes even the crowds for background.
    if len(objects) and "bboxes" in sample.get("ignored_instances", ()):
        return get_box_tensor(sample.ignored_instances.bboxes).float()
    return objects[:0]


def _mask_blocks(samples: SampleList, slots: int) -> MaskBlocks:
    if any("masks" not in image.gt_instances for image in samples):
        raise InputError("The model has a mask head, but the pipeline lacks with_mask=True.")
    rects, sizes = [], []
    for masks in (image.gt_instances.masks for image in samples):
        rects += [*rectangles_of(masks), *[np.zeros((0, 4))] * (slots - len(masks))]
        sizes += [(masks.width, masks.height)] * slots
    return MaskBlocks.of(rects, sizes)


class Truth(NamedTuple):
    """The annotations, with G slots for each image's objects.

    Attributes:
        boxes: (B, G, 4) float32, and zeros in unfilled slots.
        labels: (B, G), and -1 in unfilled slots.
        crowds: (B, C, 4) boxes to ignore, filled up with zeros, if they were asked for.
        masks: Of the B × G slots, if they were asked for.
    """

    frames: Frames
    boxes: Tensor
    labels: Tensor
    crowds: Tensor | None
    masks: MaskBlocks | None

    @classmethod
    def of(
        cls,
        samples: SampleList,
        device: torch.device,
        *,
        crowds: bool,
        masks: bool = False,
        slots: int = 1,
    ) -> Self:
        """Gather `samples`, from the host or the device. G and C are at least `slots`."""
        objects = [image.gt_instances for image in samples]
        boxes = ragged.pad([get_box_tensor(own.bboxes).float() for own in objects], slots)
        labels = ragged.pad([own.labels for own in objects], slots, -1)
        ignored = blocks = None
        if crowds:
            ignored = transfer.upload(ragged.pad(list(map(_crowds, samples)), slots), device)
        if masks:
            packed = _mask_blocks(samples, boxes.shape[1])
            blocks = MaskBlocks(*(transfer.upload(part, device) for part in packed))
        frames = Frames.of([image.metainfo for image in samples], device)
        boxes, labels = transfer.upload(boxes, device), transfer.upload(labels, device)
        return cls(frames, boxes, labels, ignored, blocks)
