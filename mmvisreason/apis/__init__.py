"""What the commands do, for use from Python."""

from mmvisreason.apis.checking import check
from mmvisreason.apis.predicting import predict
from mmvisreason.apis.runs import demo, test, train
from mmvisreason.apis.trained_models import export, init_model
from mmvisreason.inference.inferencer import Inferencer

__all__ = ["Inferencer", "check", "demo", "export", "init_model", "predict", "test", "train"]
