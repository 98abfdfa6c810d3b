"""Tell whether a layer computes no more and no less than its class says."""

from torch import nn


def is_hooked(layer: nn.Module) -> bool:
    """Tell whether `layer` has a forward or backward hook. PyTorch has no public way to ask."""
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
    )


def is_plain(layer: nn.Module, *kinds: type[nn.Module]) -> bool:
    """Tell whether `layer` is exactly one of `kinds`, so that its weights may stand in for it.

    Subclasses, adapters and parametrised layers have another type. Pruning and the older
    `weight_norm` work through hooks.
    """
    kind = getattr(type(layer), "stands_for", type(layer))  # See `acceleration`.
    return kind in kinds and "forward" not in layer.__dict__ and not is_hooked(layer)
