"""Reading checkpoints, and matching them to networks."""

from mmvisreason.weights.matching import (
    State,
    backbone_state,
    init_pretrained,
    load_backbone,
    load_model,
    load_state,
    pretrained_source,
)
from mmvisreason.weights.reader import FORMAT_VERSION, Checkpoint, address, fetch, read_checkpoint

__all__ = [
    "FORMAT_VERSION",
    "Checkpoint",
    "State",
    "address",
    "backbone_state",
    "fetch",
    "init_pretrained",
    "load_backbone",
    "load_model",
    "load_state",
    "pretrained_source",
    "read_checkpoint",
]
