"""Let images of one padded shape share a forward pass. More padding would move their results."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from mmvisreason.models.rcnn import ChannelsLastPreprocessor

PIXELS_A_PASS = {"cpu": 2**18, "cuda": 2**23}  # A CPU gains nothing beyond its cache.
_IMAGES_AT_HAND = 64


def batches_at_hand(network: Any, loader: Any) -> int:
    """Return how many of ``loader``'s batches to read before predicting."""
    preprocessor = getattr(network, "data_preprocessor", None)
    shares = (
        isinstance(preprocessor, ChannelsLastPreprocessor) and preprocessor.device.type == "cuda"
    )
    return _IMAGES_AT_HAND if shares and loader.batch_sampler.batch_size == 1 else 1


def share_passes(network: Any, step: Callable[[Any], list], batches: Sequence[Any]) -> list[list]:
    """Return ``step`` of each batch. Several batches have one image each."""
    # With test-time augmentation, an image is a list of views.
    if len(batches) == 1 or isinstance(batches[0]["inputs"][0], list | tuple):
        return list(map(step, batches))
    preprocessor, by_shape = network.data_preprocessor, defaultdict(list)
    for at, batch in enumerate(batches):
        by_shape[preprocessor.padded_shape(batch["inputs"])].append(at)
    outputs: list[list] = [[] for _ in batches]
    for (height, width), places in by_shape.items():
        size = max(1, PIXELS_A_PASS[preprocessor.device.type] // (height * width))
        for group in (places[start : start + size] for start in range(0, len(places), size)):
            joined = {key: [batches[at][key][0] for at in group] for key in batches[0]}
            for at, output in zip(group, step(joined), strict=True):
                outputs[at].append(output)
    return outputs
