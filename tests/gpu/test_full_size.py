"""The budgets of the COCO configs. Their launches hardly depend on the size of the images."""

import pytest

from mmvisreason import apis
from tests.gpu.budgets import FULL_SIZE, assert_within_budget
from tests.gpu.families import SHORT, STEPS, Watcher
from tools.simulated_gpu.settings import is_simulated

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not is_simulated(), reason="only the simulated GPU counts launches"),
]


@pytest.fixture(scope="module")
def coco_like(tmp_path_factory):
    from tools.benchmarks.coco_like import SIZES, write_split
    from tools.benchmarks.weights import write_resnet50

    root = tmp_path_factory.mktemp("coco")
    write_split(root, "train2017", 48, 8, SIZES[:1])  # IVR links classes that meet five times.
    return dict(data_root=root, pretrained=write_resnet50(root / "resnet50.pth"))


@pytest.mark.parametrize(("config", "images"), FULL_SIZE)
def test_a_step_is_within_its_budget(config, images, coco_like, tmp_path):
    from tools.benchmarks.programs import SMALL

    options = SHORT | SMALL | {"train_dataloader.batch_size": images}
    short = dict(max_iters=STEPS, validate=False, cfg_options=options)
    apis.train(config, work_dir=tmp_path, **coco_like, **short)
    for checkpoint in tmp_path.glob("*.pth"):
        checkpoint.unlink()  # Hundreds of megabytes.
    assert_within_budget((config, images), Watcher.counts)
