"""What the commands do, for use from Python."""

from mmvisreason.apis.demo import demo
from mmvisreason.apis.models import init_model
from mmvisreason.apis.testing import test
from mmvisreason.apis.training import train

__all__ = ["demo", "init_model", "test", "train"]
