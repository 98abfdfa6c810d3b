"""What the commands do, for use from Python."""

from mmvisreason.apis.checking import check
from mmvisreason.apis.demo import demo
from mmvisreason.apis.models import init_model
from mmvisreason.apis.testing import test
from mmvisreason.apis.training import train

__all__ = ["check", "demo", "init_model", "test", "train"]
