"""Ask IVR, ACNet and VSRAM how they decided, and draw each in its own way."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmvisreason.errors import InputError
from mmvisreason.inference.loading import Loaded


def check(model: Any) -> None:
    """Refuse a model that has nothing to show."""
    if not hasattr(getattr(model, "roi_head", model), "explain"):
        raise InputError("Only IVR, ACNet and VSRAM explain themselves. Leave out `--explain`.")


def explain(model: Any, inputs: Tensor, samples: list, batch: Sequence[Loaded]) -> list[Any]:
    """Return an explanation for each image of a preprocessed batch, on the CPU.

    A classifier's is a dictionary of arrays, with the resized and cropped BGR ``input`` that its
    maps and boxes refer to.
    """
    if hasattr(model, "roi_head"):
        features = model.extract_feat(inputs)
        proposals = model.rpn_head.predict(features, samples, rescale=False)
        return model.roi_head.explain(features, proposals, samples)
    reasons = model.explain(inputs, samples)
    if isinstance(reasons, list):
        return reasons
    arrays = {key: value.float().cpu().numpy() for key, value in reasons.items()}
    seen = [one.sample["inputs"].permute(1, 2, 0).numpy() for one in batch if one.sample]
    return [
        model.explanation_type({key: array[at] for key, array in arrays.items()}, input=image)
        for at, image in enumerate(seen)
    ]
