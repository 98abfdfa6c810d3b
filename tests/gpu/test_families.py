"""Every family on `cuda`: on a card under `make test-gpu`, and otherwise on the simulated one."""

import math
import sys

import pytest
import torch

from mmvisreason import apis
from tests.gpu.budgets import assert_within_budget
from tests.gpu.families import FAMILIES, SHORT, STEPS, Watcher, train, train_in_float32, update
from tests.runs import CONFIG, ROOT, TRAIN, finish, log_of, metrics, start
from tools.simulated_gpu.settings import is_simulated

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="test_simulated.py runs these on the simulated GPU"
)
needs_the_cpus_numbers = pytest.mark.skipif(
    not is_simulated(), reason="a real card draws other random numbers than the CPU"
)
needs_two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is one GPU")


def cases(*quick, without=None):
    names = [name for name in FAMILIES if name != without]
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in quick)) for name in names]


def predicted_scores(name, data, work_dir, **options):
    checkpoint = (work_dir / "last_checkpoint").read_text()
    boxes = data / "scenes/annotations/instances_val.json" if name == "ivr_regions" else None
    predictions = apis.Inferencer(checkpoint, **options)(data / "scenes/val", boxes=boxes)
    return torch.tensor([x for one in predictions for x in sorted(one.to_dict()["scores"])])


def train_validate_and_predict(name, data, work_dir, precision):
    scores = train(name, data, work_dir, precision=precision)
    assert f"Training on cuda:0 in {precision}" in log_of(work_dir)
    assert scores and all(map(math.isfinite, scores.values()))
    assert update(work_dir).isfinite().all()
    confidences = predicted_scores(name, data, work_dir, precision=precision)
    assert len(confidences) and ((confidences > 0) & (confidences <= 1)).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_bf16(name, data, tmp_path):
    train_validate_and_predict(name, data, tmp_path, "bf16")
    assert update(tmp_path).count_nonzero() > 1000
    if is_simulated():
        assert_within_budget(name, Watcher.counts)


@pytest.mark.parametrize("name", cases("mask_rcnn_rla", "vsram"))
def test_fp16(name, data, tmp_path):
    train_validate_and_predict(name, data, tmp_path, "fp16")


@pytest.fixture(scope="module")
def on_the_cpu(request, data, tmp_path_factory):
    """The work directories of the tests that ask for them, from one process that sees no GPU."""
    asking = [item for item in request.session.items if "on_the_cpu" in item.fixturenames]
    out, names = tmp_path_factory.mktemp("cpu"), [item.callspec.params["name"] for item in asking]
    command = [sys.executable, "-m", "tests.gpu.families", data, out, *names]
    assert "Training on cpu" in finish(start(*command, cwd=ROOT, CUDA_VISIBLE_DEVICES=""))
    return out


def assert_same_update(ours, expected):
    assert (ours - expected).norm() < 5e-3 * expected.norm()


# With AOGNet's norms in training, one rounding error changes three steps by a tenth on any device.
@needs_the_cpus_numbers
@pytest.mark.parametrize(
    "name", cases("faster_rcnn_rla", "mask_rcnn_rla", "ivr_head", without="mask_rcnn_aognet")
)
def test_float32_equals_the_cpu(name, data, on_the_cpu, tmp_path):
    train_in_float32(name, data, tmp_path)
    assert_same_update(update(tmp_path), update(on_the_cpu / name))
    found = [predicted_scores(name, data, tmp_path, device=device) for device in ("cuda", "cpu")]
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


@needs_two_gpus
def test_two_ranks_keep_the_same_weights(data, tmp_path):
    options = SHORT | dict(sync_bn="torch")
    config = tmp_path / "two_ranks.py"
    hooks = options.pop("custom_hooks")
    config.write_text(f"_base_ = 'mmvisreason::rla/{CONFIG}.py'\ncustom_hooks = {hooks}\n")
    flags = ["--data-root", data / "scenes", "--work-dir", tmp_path, "--max-iters", STEPS]
    flags += ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]
    assert "Training on cuda" in finish(start(TRAIN, config, 2, *flags, cwd=ROOT))
    assert update(tmp_path, 0).any() and update(tmp_path, 0).equal(update(tmp_path, 1))
    assert "coco/segm_mAP" in metrics(tmp_path)


@pytest.mark.slow
@needs_two_gpus
@needs_the_cpus_numbers
def test_two_ranks_equal_the_cpus(data, tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    name = "faster_rcnn_rla"  # Its norms are frozen, so the devices need not synchronise them.
    for device, visible in (("cuda", "0,1"), ("cpu", "")):
        command = [*torchrun, "-m", "tests.gpu.families", data, tmp_path / device, name]
        assert f"on {device}" in finish(start(*command, cwd=ROOT, CUDA_VISIBLE_DEVICES=visible))
    assert_same_update(update(tmp_path / "cuda" / name), update(tmp_path / "cpu" / name))
