"""Stands in for ``mmcv._ext``, which ``mmcv-lite`` lacks and ``import mmdet.models`` needs.

NMS, soft NMS, RoIAlign and the sigmoid focal loss run on torchvision, with the compiled module's
signatures: most write into tensors that the caller supplies. Other ops raise when called.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

_AVERAGE, _GAUSSIAN = 1, 2


def _unavailable(op: str) -> NoReturn:
    raise NotImplementedError(
        f"The mmcv op `{op}` needs the full, compiled `mmcv` build in place of `mmcv-lite`. "
        "mmvisreason supplies only NMS, soft NMS, average RoIAlign and the sigmoid focal loss."
    )


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def op(*args: Any, **kwargs: Any) -> NoReturn:
        _unavailable(name)

    return op


def _wide(tensor: Tensor) -> Tensor:
    """Widen half precision, which torchvision's kernels lack on some devices."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Return the indices kept of (N, 4) xyxy boxes, best first. ``offset`` adds to each side."""
    boxes = _wide(boxes)
    if offset:
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1)
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    *,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Soft-NMS (arXiv 1704.04503) on the CPU. Each box and its lowered score go into ``dets``.

    ``method`` is 0 for hard suppression, 1 for linear decay and 2 for Gaussian.
    """
    grown = torch.cat([_wide(boxes[:, :2]), _wide(boxes[:, 2:]) + offset], dim=1)
    left, scores = torch.arange(len(boxes)), _wide(scores)
    kept: list[int] = []
    while len(left):
        at = int(scores.argmax())
        dets[len(kept)] = torch.cat([boxes[left[at]], scores[at, None]])
        kept.append(int(left[at]))
        iou = torchvision.ops.box_iou(grown[left[at], None], grown[left])[0].nan_to_num(0)
        if method == _GAUSSIAN:
            scores = scores * (-iou.square() / sigma).exp()
        else:
            scores = torch.where(iou >= iou_threshold, scores * (1 - iou) * method, scores)
        stays = (scores >= min_score) & (left != kept[-1])
        left, scores = left[stays], scores[stays]
    return torch.tensor(kept, dtype=torch.long)


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Pool (K, 5) RoIs from (N, C, H, W) features into the (K, C, h, w) ``output``."""
    if pool_mode != _AVERAGE:
        _unavailable("roi_align with pool_mode='max'")
    features = _wide(features)
    bins = (spatial_scale, aligned_height, aligned_width)
    output.copy_(
        torch.ops.torchvision.roi_align(
            features, rois.to(features.dtype), *bins, sampling_ratio, aligned
        )
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Write the features' gradient into the (N, C, H, W) ``grad_input``."""
    grad = _wide(grad_output)
    bins = (spatial_scale, aligned_height, aligned_width)
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad, rois.to(grad.dtype), *bins, *grad_input.shape, sampling_ratio, aligned
        )
    )


def _focal(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    """Return the (N, C) loss. Label C is the background, which has no class weight."""
    classes = torch.arange(logits.shape[1], device=logits.device)
    targets = (labels[:, None] == classes).to(logits.dtype)
    loss = torchvision.ops.sigmoid_focal_loss(logits, targets, alpha, gamma)
    if weight.numel():
        loss = loss * torch.cat([weight, weight.new_ones(1)])[labels, None]
    return loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, *, gamma: float, alpha: float
) -> None:
    """Write the loss of (N, C) logits and (N,) labels into the (N, C) ``output``."""
    output.copy_(_focal(_wide(logits), labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad: Tensor, *, gamma: float, alpha: float
) -> None:
    """Write each loss term's derivative by its logit into the (N, C) ``grad``."""
    with torch.enable_grad():
        leaf = _wide(logits).detach().requires_grad_()
        grad.copy_(torch.autograd.grad(_focal(leaf, labels, weight, gamma, alpha).sum(), leaf)[0])
