"""Ask IVR, ACNet and VSRAM how they decided, and draw each in its own way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from mmvisreason.errors import InputError
from mmvisreason.inference.loading import Loaded
from mmvisreason.models.ivr.explanation import Explanation
from mmvisreason.visualization.glimpses import draw_glimpses
from mmvisreason.visualization.reasoning import draw_reasoning
from mmvisreason.visualization.tree import draw_tree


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
        {key: array[at] for key, array in arrays.items()} | dict(input=image)
        for at, image in enumerate(seen)
    ]


def draw(explanation: Any, image: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Return a BGR picture of one of those, for the ``image`` that it is about."""
    if isinstance(explanation, Explanation):
        return draw_reasoning(explanation, image, classes)
    return (draw_tree if "leaf_maps" in explanation else draw_glimpses)(explanation, classes)
