"""What a model tells a run about itself. Each is an optional attribute, read without a base class.

``widths``
    On a backbone: the channels of each map that it returns. The part after it takes them.
``width_key``
    On a classifier: the key in its config that takes the backbone's last width.
``class_layers``
    On any module: the names of its children that have a row for each class. When a model is
    fine-tuned on other classes, they start afresh.
``needs``
    On any registered class: a static method ``needs(settings, supplies)``. Before the model is
    built, it completes the class's own ``settings`` in the config from the run's ``Supplies``.
``explain``
    On a model or its RoI head: returns how a batch was decided. An image's explanation has a
    method ``draw(image, classes)``. A classifier returns batched tensors by name, and its
    ``explanation_type`` is the dictionary class that holds and draws one image's share.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from mmvisreason.weights import Checkpoint

# In mmdet's and mmpretrain's heads, which state `num_classes` and declare nothing.
_STOCK_CLASS_LAYERS = ("fc", "fc_cls", "fc_reg", "conv_logits", "retina_cls")


@dataclass
class Supplies:
    """What a run has to offer to a model that ``needs`` more than its config.

    Attributes:
        config: The whole config.
        classes: The names, in label order.
        datasets: The configs of the training sets. There are none where the model is restored
            from its own checkpoint: in resuming, testing and predicting.
        checkpoint: The file of the whole model, if there is one. A need may replace it by one
            without the tensors that do not suit this run.
        notes: Lines for the log, which a need may add to.
    """

    config: Mapping[str, Any]
    classes: list[str]
    datasets: list[Mapping[str, Any]]
    checkpoint: Checkpoint | None
    notes: list[str] = field(default_factory=list)


def class_tensors(model: nn.Module) -> list[str]:
    """Return the state-dict keys of the layers that have a row for each class."""
    keys: list[str] = []
    for path, module in model.named_modules():
        stock = _STOCK_CLASS_LAYERS if hasattr(module, "num_classes") else ()
        for name, layer in module.named_children():
            if name in getattr(module, "class_layers", stock):
                keys.extend(layer.state_dict(prefix=f"{path}.{name}.".lstrip(".")))
    return keys
