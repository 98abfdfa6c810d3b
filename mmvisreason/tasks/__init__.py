"""The kinds of problem that a model solves. No code outside this package tells them apart."""

from mmdet.models import BaseDetector
from mmengine import Config
from mmpretrain.models import BaseClassifier

from mmvisreason.config.nodes import class_of
from mmvisreason.models.ivr import RegionClassifier
from mmvisreason.tasks.classification import Classification
from mmvisreason.tasks.detection import Detection
from mmvisreason.tasks.prediction import Prediction
from mmvisreason.tasks.region_classification import RegionClassification
from mmvisreason.tasks.task import Source, Task

__all__ = ["TASKS", "Prediction", "Source", "Task", "choose_task"]

TASKS: dict[type, Task] = {
    BaseDetector: Detection(),
    RegionClassifier: RegionClassification(),
    BaseClassifier: Classification(),
}
"""By the class of the model. A task of your own is one more row."""


def choose_task(cfg: Config) -> Task:
    """Take the row of the model's nearest base class, or else that of the config's scope."""
    usual = BaseClassifier if cfg.default_scope == "mmpretrain" else BaseDetector
    return next(TASKS[kind] for kind in (*class_of(cfg.model).__mro__, usual) if kind in TASKS)
