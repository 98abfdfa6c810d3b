"""The runner, its loops and its hooks. Importing this package registers them."""

from mmvisreason.engine.precision import PrecisionOptimWrapper
from mmvisreason.engine.progress import ProgressHook
from mmvisreason.engine.runner import Runner
from mmvisreason.engine.saving import CheckpointHook
from mmvisreason.engine.scoring import TestLoop, ValLoop
from mmvisreason.engine.stages import StagesHook
from mmvisreason.engine.training import TrainLoop

__all__ = [
    "CheckpointHook",
    "PrecisionOptimWrapper",
    "ProgressHook",
    "Runner",
    "StagesHook",
    "TestLoop",
    "TrainLoop",
    "ValLoop",
]
