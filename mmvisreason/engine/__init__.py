"""The runner, its loops and its hooks. Importing this package registers them."""

from mmvisreason.engine.checkpoints import CheckpointHook
from mmvisreason.engine.precision import PrecisionOptimWrapper
from mmvisreason.engine.progress import ProgressHook
from mmvisreason.engine.runner import Runner
from mmvisreason.engine.scoring import TestLoop, ValLoop
from mmvisreason.engine.training import TrainLoop

__all__ = [
    "CheckpointHook",
    "PrecisionOptimWrapper",
    "ProgressHook",
    "Runner",
    "TestLoop",
    "TrainLoop",
    "ValLoop",
]
