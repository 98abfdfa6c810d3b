"""The runner, its loops and its hooks. Importing this package registers them."""

from mmvisreason.engine.checkpoint_hook import CheckpointHook
from mmvisreason.engine.precision import PrecisionOptimWrapper
from mmvisreason.engine.progress import ProgressHook
from mmvisreason.engine.runner import Runner
from mmvisreason.engine.scoring_loops import TestLoop, ValLoop
from mmvisreason.engine.stages import StagesHook
from mmvisreason.engine.train_loop import TrainLoop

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
