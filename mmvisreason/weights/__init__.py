"""Reading checkpoints, and matching them to networks."""

from mmvisreason.weights.files import FORMAT_VERSION, Checkpoint, fetch, read_checkpoint
from mmvisreason.weights.matching import (
    State,
    backbone_state,
    load_backbone,
    load_model,
    load_state,
    pretrained_source,
)

__all__ = [
    "FORMAT_VERSION",
    "Checkpoint",
    "State",
    "backbone_state",
    "fetch",
    "load_backbone",
    "load_model",
    "load_state",
    "pretrained_source",
    "read_checkpoint",
]
