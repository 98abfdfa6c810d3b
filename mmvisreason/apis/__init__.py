"""What the commands do, for use from Python."""

from mmvisreason.apis.checking import check
from mmvisreason.apis.demo import demo
from mmvisreason.apis.exporting import export
from mmvisreason.apis.inferencer import Inferencer
from mmvisreason.apis.models import init_model
from mmvisreason.apis.predicting import predict
from mmvisreason.apis.testing import test
from mmvisreason.apis.training import train

__all__ = ["Inferencer", "check", "demo", "export", "init_model", "predict", "test", "train"]
