"""Run a model's convolutions and linear layers in their fastest form, for one block of code.

Inside `accelerated(model)`, batch norms on running statistics are folded into their convolutions,
a GPU folds and casts all weights in a few launches, and a CPU uses its quicker kernels. Outside,
the model is as it was. Nothing is kept from one block to the next, so nothing can go stale.

One of our modules takes part in folding by listing its pairs of convolution and norm in a class
attribute `folds`. Such pairs in its `nn.Sequential`s and `ConvModule`s are then found too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.backbones import resnet as stock
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.models.plain import is_plain
from mmvisreason.ops import folding, forms
from mmvisreason.ops.linear import linear
from mmvisreason.ops.winograd import conv3x3

Weights = tuple[Tensor, Tensor | None]

_STOCK_FOLDS = {
    stock.ResNet: [("conv1", "bn1")],
    stock.BasicBlock: [("conv1", "bn1"), ("conv2", "bn2")],
    stock.Bottleneck: [("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3")],
}
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, ConvModule)
_LEAVES = (nn.Conv2d, nn.Linear, nn.BatchNorm2d, nn.ReLU)
# Weights that are prepared at once. Their gradients also arrive at once, and DDP sends one group's
# while the next is computed.
_GROUP_VALUES = 2**24


def _declared_folds(module: nn.Module) -> Sequence[tuple[str, str]] | None:
    """Name the pairs of a module whose forward pass we know. A user's subclass may do anything."""
    kind = type(module)
    ours = kind.__module__.startswith("mmvisreason.")
    return getattr(kind, "folds", None) if ours else _STOCK_FOLDS.get(kind)


def _scan(module: nn.Module, known: bool, leaves: list[Any], norms: dict[Any, Any]) -> None:
    """List the layers below `module`, and the layer that follows each, where that is `known`."""
    # The first runs again after the block, and the second may change weights inside it.
    if module.__dict__.get("with_cp") or module._forward_pre_hooks:
        return
    children = module._modules
    if type(module) not in _CONTAINERS:
        pairs = _declared_folds(module)
        known = pairs is not None
        norms.update((children.get(conv), children.get(norm)) for conv, norm in pairs or ())
    elif known and type(module) is nn.Sequential:
        norms.update(pairwise(children.values()))
    elif known and type(module) is ConvModule and module.order == ("conv", "norm", "act"):
        norms[module.conv] = children.get("bn")
    for child in children.values():
        if type(child) in _LEAVES:
            leaves.append(child)
        elif child is not None:
            _scan(child, known, leaves, norms)


class _Layer:
    """The weights of a convolution, with any `norm` after it, or of a linear layer."""

    def __init__(self, layer: Any, norm: Any) -> None:
        # A module's attributes are slow to look up, and this runs for every layer in every step.
        own = layer._parameters
        self.weight, self.bias, self.norm, self.eps = own["weight"], own["bias"], None, 0.0
        if norm is not None:
            own, kept, self.eps = norm._parameters, norm._buffers, norm.eps
            self.norm = folding.Norm(
                own["weight"], own["bias"], kept["running_mean"], kept["running_var"]
            )
        self.follower = norm
        self.group: _Group | None = None
        self.ready: Weights | None = None

    def alone(self) -> Weights:
        """Return this layer's weights, prepared alone."""
        if self.norm is None:
            return self.weight, self.bias
        return folding.fold(self.weight, self.bias, self.norm, self.eps)

    def weights(self, form: forms.Form) -> Weights:
        """Return the weights to compute with."""
        if self.follower is not None and self.follower.training:  # Since the block began.
            return self.weight, self.bias
        if form == "compiled" or self.group is None or not self.group.serves():
            return self.alone()
        return self.ready or self.group.prepare(self)


# For the length of a block, layers take these classes. A compiled function sees the same types in
# every block, where a new `forward` on each layer would make it compile again.
class _FastConv2d(nn.Conv2d):
    stands_for = nn.Conv2d
    accelerated: Any

    def forward(self, x: Tensor) -> Tensor:
        form = forms.of(x)
        weight, bias = self.accelerated.weights(form)
        geometry: Any = self.stride, self.padding, self.dilation, self.groups
        if form == "cpu" and (self.kernel_size, *geometry) == ((3, 3), (1, 1), (1, 1), (1, 1), 1):
            return conv3x3(x, weight, bias)
        return torch.conv2d(x, weight, bias, *geometry)


class _FastLinear(nn.Linear):
    stands_for = nn.Linear
    accelerated: Any

    def forward(self, x: Tensor) -> Tensor:
        form = forms.of(x)
        return (linear if form == "cpu" else F.linear)(x, *self.accelerated.weights(form))


class _FoldedNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if self.training else x


_FAST: dict[type, type] = {
    nn.Conv2d: _FastConv2d,
    nn.Linear: _FastLinear,
    nn.BatchNorm2d: _FoldedNorm,
}


def _autocast_state(device: str) -> torch.dtype | bool:
    return torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)


class _Group:
    """Layers whose weights are prepared together, when the first of them runs."""

    def __init__(self, device: str, dtype: torch.dtype, together: bool) -> None:
        self.dtype, self.together, self.with_grad = dtype, together, torch.is_grad_enabled()
        self.device, self.autocast = device, _autocast_state(device)
        self.members: list[_Layer] = []
        self.size = 0

    def serves(self) -> bool:
        """Tell whether autocast and autograd are still set as the group was made for."""
        same_mode = self.with_grad or not torch.is_grad_enabled()
        return same_mode and _autocast_state(self.device) == self.autocast

    def prepare(self, caller: _Layer) -> Weights:
        """Make every member's weights ready, and return the `caller`'s."""
        members: list[Any] = self.members
        with torch.set_grad_enabled(self.with_grad):
            if not self.together:
                pairs = (member.alone() for member in members)
                ready = [tuple(t if t is None else t.to(self.dtype) for t in p) for p in pairs]
            elif caller.norm is not None:
                weights, norms = [m.weight for m in members], [m.norm for m in members]
                ready = list(folding.fold_together(weights, norms, caller.eps, self.dtype))
            else:
                given = [t for m in members for t in (m.weight, m.bias) if t is not None]
                cast = iter(folding.cast_together(given, self.dtype))
                ready = [(next(cast), None if m.bias is None else next(cast)) for m in members]
        for member, own in zip(members, ready, strict=True):
            member.ready = own
        return caller.ready  # type: ignore[return-value]


def _is_dense(weight: Tensor) -> bool:
    return weight.is_contiguous() or weight.is_contiguous(memory_format=torch.channels_last)


def _form_groups(layers: Sequence[_Layer]) -> None:
    """Put the layers that have something to prepare into groups, in the backward pass's order."""
    dtypes: dict[tuple, tuple[torch.dtype, bool]] = {}
    groups: dict[tuple, list[_Group]] = defaultdict(list)
    for layer in reversed(layers):
        weight, norm = layer.weight, layer.norm
        source = weight.device, weight.dtype
        if source not in dtypes:
            dtypes[source] = forms.dtype_of(weight), forms.of(weight) == "gpu"
        dtype, on_gpu = dtypes[source]
        if norm is None and dtype == weight.dtype:
            continue
        together = on_gpu and _is_dense(weight) and (norm is None or layer.bias is None)
        size = weight.numel()
        key: tuple = (source, together, weight.requires_grad)
        if norm is not None:
            key += (
                layer.eps,
                norm.weight.requires_grad,
                size // weight.shape[0] % folding.ROW == 0,
            )
        own = groups[key]
        if not (together and own) or own[-1].size > _GROUP_VALUES:
            own.append(_Group(source[0].type, dtype, together))
        layer.group = own[-1]
        layer.group.members.append(layer)
        layer.group.size += size


def _is_foldable(norm: Any) -> bool:
    if not is_plain(norm, nn.BatchNorm2d) or norm.training:
        return False
    return norm.affine and norm.track_running_stats and len(norm._parameters) == 2


def _plan(model: nn.Module) -> dict[nn.Module, _Layer | None]:
    """Return the weights of each plain layer, and None for each norm that is folded into them."""
    leaves: list[Any] = []
    norms: dict[Any, Any] = {}
    _scan(model, False, leaves, norms)
    uses = Counter(leaves)
    plan: dict[Any, _Layer | None] = {}
    for layer in uses:
        kind = type(layer)
        takes_part = kind is nn.Linear or (kind is nn.Conv2d and layer.padding_mode == "zeros")
        if takes_part and len(layer._parameters) == 2 and is_plain(layer, kind):
            norm = norms.get(layer)
            folds = kind is nn.Conv2d and uses[layer] == uses[norm] == 1 and _is_foldable(norm)
            plan[layer] = _Layer(layer, norm if folds else None)
            if folds:
                plan[norm] = None
    _form_groups(list(filter(None, plan.values())))
    return plan


@contextmanager
def accelerated(model: nn.Module) -> Iterator[None]:
    """Speed up `model` for a block that does not change its weights.

    Enter it inside any autocast or `no_grad`. The backward pass may follow after the block. Layers
    that are hooked, parametrised or subclassed are left alone, and so is all under `with_cp`.
    """
    plan = _plan(model)
    kinds = list(map(type, plan))
    for layer, weights in plan.items():
        layer.__dict__["accelerated"] = weights
        object.__setattr__(layer, "__class__", _FAST[type(layer)])
    try:
        yield
    finally:
        for layer, kind in zip(plan, kinds, strict=True):
            object.__setattr__(layer, "__class__", kind)
            if weights := layer.__dict__.pop("accelerated"):
                weights.group = None  # Frees the prepared weights without the garbage collector.
