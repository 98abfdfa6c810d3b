"""The arithmetic and the memory traffic of one operator.

FLOPs are those of convolutions and matrix products, as torch's ``FlopCounterMode`` has them.
Bytes are those of each tensor that the operator must read, and of each that it writes, once.
"""

import math
from typing import Any

from torch import Tensor

from tools.simulated_gpu.memory import tensors_in

# These only write their first argument, or take its shape.
_OVERWRITES = {
    *("copy_", "fill_", "zero_", "_foreach_copy_", "_foreach_zero_"),
    *("normal_", "uniform_", "random_", "bernoulli_", "exponential_"),
}
_SHAPED_LIKE = {
    *("zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "randint_like"),
    *("new_zeros", "new_ones", "new_full"),
}
# These read, of their first argument, at most this many elements for each that they write.
_GATHERS = {
    **dict.fromkeys(("index", "_unsafe_index", "index_select", "gather", "take", "embedding"), 1),
    **dict.fromkeys(("roi_align", "grid_sampler_2d"), 4),
}
# These change only the elements of their first argument that they index.
_SCATTERS = {
    *("index_put_", "_index_put_impl_", "index_add_", "index_copy_"),
    *("scatter_", "scatter_add_", "scatter_reduce_"),
}


def size(value: Any) -> int:
    """Return the bytes of the tensors in ``value``. An expanded dimension counts once."""
    return sum(
        tensor.itemsize
        * math.prod(
            n if step else min(n, 1) for n, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
        for tensor in tensors_in(value)
    )


def _scattered(name: str, given: dict[str, Any]) -> int:
    """Return how many elements a scatter writes."""
    if name.startswith("scatter"):
        return given["index"].numel()
    if "source" in given:
        return given["source"].numel()
    indices = [index for index in given["indices"] if index is not None]
    picked = max(index.numel() for index in indices)
    kept = given["self"].shape[len(given["indices"]) :]
    return max(given["values"].numel(), picked * math.prod(kept))


def bytes_moved(op: Any, args: tuple, kwargs: dict[str, Any], out: Any) -> int:
    """Return the bytes that ``op`` read and wrote."""
    name, schema = op.overloadpacket.__name__, op._schema.arguments
    given = dict(zip((argument.name for argument in schema), args, strict=False)) | kwargs
    if name == "convolution_backward":  # One kernel for each gradient.
        gradient, image, weight = map(size, args[:3])
        reads = (gradient + weight, gradient + image, gradient)
        return size(out) + sum(n for n, wanted in zip(reads, args[-1], strict=True) if wanted)
    changed = [one for one in schema if one.is_write and one.name != "grads"]  # Of an optimiser.
    read = {key: size(value) for key, value in given.items()}
    written = sum(read.get(one.name, 0) for one in changed) if changed else size(out)
    read.update({one.name: 0 for one in changed if one.is_out})
    first = schema[0].name
    if name in _OVERWRITES or name in _SHAPED_LIKE:
        read[first] = 0
    elif name in _GATHERS:
        read[first] = min(read[first], _GATHERS[name] * written)
    elif name.startswith("_embedding_bag") and first == "weight":
        read[first] = min(read[first], args[1].numel() * args[0].shape[1] * args[0].itemsize)
    elif name in _SCATTERS:
        read[first] = written = min(written, _scattered(name, given) * args[0].itemsize)
    return sum(read.values()) + written


def flops(op: Any, args: tuple, kwargs: dict[str, Any], out: Any) -> int:
    """Return the multiplications and additions of a convolution or a matrix product, or else 0."""
    from torch.utils.flop_counter import flop_registry  # This imports Triton.

    if op.overloadpacket.__name__.startswith("cudnn_convolution"):
        weight: Tensor = args[1]
        return 2 * out.numel() * math.prod(weight.shape[1:])
    formula = flop_registry.get(op.overloadpacket)
    kwargs = {key: value for key, value in kwargs.items() if key != "out"}
    return formula(*args, **kwargs, out_val=out) if formula else 0
