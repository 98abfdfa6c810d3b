import os
import shutil
from pathlib import Path

import pytest
from mmengine import DefaultScope

import mmvisreason  # noqa: F401  (before any test imports mmdet)

# Most tests count on a CPU's exactness, and on any number of ranks.
if not os.environ.get("MMVISREASON_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

ROOT = Path(__file__).parent.parent


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item):
    """Mark the tests whose fixtures or folder show that they do not suit `make test-quick`."""
    if {"trained", "checkpoint"} & set(item.fixturenames) or item.path.parent.name == "gpu":
        item.add_marker("runs")
    if "shared" in item.fixturenames:
        item.add_marker("shared")


@pytest.fixture(autouse=True)
def no_default_scope():
    """A runner leaves its scope behind. Each test starts without one, as a new process does."""
    DefaultScope._instance_dict.clear()


@pytest.fixture(scope="session")
def shared():
    """The folder of test vectors and real data, which the repository does not hold."""
    path = Path(os.environ.get("MMVISREASON_SHARED", ROOT.parent / "shared")).resolve()
    if not path.is_dir():
        pytest.skip(f"no vectors or real data at {path}: set MMVISREASON_SHARED")
    return path


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A tiny COCO-format folder. Tests that edit it take `own_scenes`."""
    from mmvisreason.datasets.scenes import write_scenes

    root = tmp_path_factory.mktemp("generated scenes")
    write_scenes(root, "train", 8, seed=0)
    write_scenes(root, "val", 5, seed=1)
    return root


@pytest.fixture
def own_scenes(scenes, tmp_path):
    return Path(shutil.copytree(scenes, tmp_path / "data"))


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The work directory of a short run of the tiny model."""
    from tests.runs import train

    work_dir = tmp_path_factory.mktemp("trained")
    train(scenes, work_dir, {"train_cfg.max_epochs": 3})
    return work_dir
