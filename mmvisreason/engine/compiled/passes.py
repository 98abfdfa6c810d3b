"""The forward and backward pass of an R-CNN in fixed shapes: compiled, and recorded per canvas.

A pass has three parts. The first runs up to the box losses. With masks, the host then reads the
number of positive RoIs, and runs the mask branch, forward and backward, in the smallest size that
holds them. The last part is the backward pass of the first.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from mmdet.structures import SampleList
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from mmvisreason.engine.compiled.graphs import Recorder
from mmvisreason.engine.compiled.shapes import Shape, Shapes
from mmvisreason.engine.compiled.update import Gradients
from mmvisreason.engine.precision import autocast, float32_for
from mmvisreason.models.acceleration import accelerated
from mmvisreason.models.rcnn.batch import Truth
from mmvisreason.models.rcnn.targets import most_positives
from mmvisreason.ops import transfer
from mmvisreason.ops.pyramid import Pyramid

_MASK_SIZES = 4
_BLOCKS_A_ROI = 32  # COCO's masks need about 10.
_CPU = torch.device("cpu")
# With PyTorch's own random numbers, a seed draws the same examples as in the eager step.
compile_whole = partial(
    torch.compile, fullgraph=True, dynamic=False, options={"fallback_random": True}
)


def _box_stage(network: Any, images: Tensor, truth: Truth) -> tuple:
    losses, proposals, pyramid, for_masks = network.box_stage(images, truth)
    return network.parse_losses(losses)[1], proposals, for_masks and pyramid.packed(), for_masks


def _mask_stage(head: Any, packed: tuple, examples: Any, sizes: tuple[int, int]) -> Tensor:
    return head.mask_losses(Pyramid((), packed), examples, sizes)["loss_mask"]


class Passes:
    """Holds the fixed inputs, which are for batches of `images` images, and each canvas's pass."""

    def __init__(
        self, network: Any, shapes: Shapes, images: int, gradients: Gradients, precision: str
    ) -> None:
        self.network, self.shapes, self.gradients = network, shapes, gradients
        self.images, self.precision, self.device = images, precision, gradients.flat.device
        self.box_stage, self.mask_stage = compile_whole(_box_stage), compile_whole(_mask_stage)
        most = images * most_positives(network.roi_head.bbox_sampler) * network.with_mask
        rois = sorted(
            {-(-most * share // _MASK_SIZES) for share in range(1, _MASK_SIZES + 1)} - {0}
        )
        self.mask_sizes = [(count, count * _BLOCKS_A_ROI) for count in rois]
        self.by_canvas: dict[Shape, CanvasPass] = {}
        self.truth: Any = None

    @contextmanager
    def forward_pass(self, precision: str | None = None) -> Iterator[None]:
        """Surround a forward pass as the optimiser's wrapper does."""
        with autocast(self.device, precision or self.precision), accelerated(self.network):
            yield

    def _allocate(self, channels: int, truth: Truth) -> None:
        pixels = self.images * channels * max(map(math.prod, self.shapes.canvases))
        memory = torch.zeros(pixels, device=self.device)
        for height, width in self.shapes.canvases:
            own = memory[: self.images * height * width * channels]
            images = own.view(self.images, height, width, channels).permute(0, 3, 1, 2)
            self.by_canvas[height, width] = CanvasPass(self, images.detach())
        if truth.masks is not None:
            edges = truth.masks.edges.new_empty(self.shapes.blocks, *truth.masks.edges.shape[1:])
            truth = truth._replace(masks=truth.masks._replace(edges=edges))
        self.truth = tree_map_only(Tensor, partial(torch.zeros_like, device=self.device), truth)

    def load(self, images: Tensor, samples: SampleList) -> "CanvasPass | None":
        """Copy a preprocessed batch into the fixed inputs, and return its pass, if it fits."""
        shapes, canvas = self.shapes, tuple(images.shape[2:])
        if len(images) != self.images or canvas not in shapes.canvases:
            return None
        truth = self.network.truth(samples, _CPU, shapes.objects)
        if any(
            own is not None and own.shape[1] > shapes.objects for own in (truth.boxes, truth.crowds)
        ):
            return None
        if truth.masks is not None and len(truth.masks.edges) > shapes.blocks:
            return None
        if self.truth is None:
            self._allocate(images.shape[1], truth)
        for fixed, values in zip(tree_leaves(self.truth), tree_leaves(truth), strict=True):
            if values is not None:
                transfer.overwrite(fixed[: len(values)], values)
        self.by_canvas[canvas].images.copy_(images)
        return self.by_canvas[canvas]


class CanvasPass:
    """The pass for the (B, C, H, W) fixed `images`.

    Attributes:
        proposals: Those of the latest call.
    """

    def __init__(self, shared: Passes, images: Tensor) -> None:
        self._shared, self.images = shared, images
        self._mask_losses: dict[tuple[int, int], Tensor] = {}

    def _forward(self) -> None:
        shared = self._shared
        with shared.forward_pass():
            terms, self.proposals, packed, examples = shared.box_stage(
                shared.network, self.images, shared.truth
            )
        self._names, self._terms = (
            list(terms),
            torch.stack([own.detach() for own in terms.values()]),
        )
        self._outputs, self._grads = [terms["loss"]], [shared.gradients.weight]
        if examples is not None:
            table, layout = packed
            self._counts = examples.counts
            self._for_masks: Any = table.detach(), layout, examples
            if table.requires_grad:
                self._outputs.append(table)
                self._grads.append(torch.empty_like(table))

    def _masks(self, sizes: tuple[int, int]) -> None:
        shared, (table, layout, examples) = self._shared, self._for_masks
        table = table.detach().requires_grad_()
        torch._dynamo.mark_dynamic(table, 0)  # One compilation serves every canvas.
        with shared.forward_pass():
            loss = shared.mask_stage(shared.network.roi_head, (table, layout), examples, sizes)
        with float32_for(shared.precision):
            (grad,) = shared.gradients.add([loss], [shared.gradients.weight], table)
        for target in self._grads[1:]:
            target.copy_(grad)
        self._mask_losses[sizes] = loss.detach()

    def _backward(self) -> None:
        with float32_for(self._shared.precision):
            self._shared.gradients.add(self._outputs, self._grads)
        self._outputs, self._grads, self._for_masks = (
            [],
            [],
            None,
        )  # Other canvases reuse that memory.

    def prepare(self, recorder: Recorder) -> None:
        """Compile and record. This leaves rubbish in the gradients and the running statistics."""
        sizes = self._shared.mask_sizes
        parts: list[Any] = [
            self._forward,
            *(partial(self._masks, own) for own in sizes),
            self._backward,
        ]
        with recorder.rehearsing():
            for part in parts:
                part()
        self._parts: list[Callable[[], None]] = list(map(recorder.record, parts))

    def __call__(self) -> dict[str, Tensor] | None:
        """Add the loaded batch's gradients, and return its losses, unless its masks do not fit."""
        forward, *masks, backward = self._parts
        forward()
        terms = dict(zip(self._names, self._terms.clone(), strict=True))
        if masks:
            rois, blocks = transfer.read(self._counts)
            sizes = self._shared.mask_sizes
            fitting = [at for at, own in enumerate(sizes) if rois <= own[0] and blocks <= own[1]]
            if not fitting:
                return None
            masks[fitting[0]]()
            terms["loss_mask"] = self._mask_losses[sizes[fitting[0]]].clone()
            terms["loss"] = terms["loss"] + terms["loss_mask"]
        backward()
        return terms
