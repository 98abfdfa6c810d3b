"""`--compile` against the eager step: on `cuda` as CUDA graphs, and on the CPU."""

import shutil
import sys
from functools import partial

import mmvisreason  # noqa: F401

# isort: split
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmvisreason.engine.compiled import comparison, passes
from mmvisreason.errors import RunError
from mmvisreason.ops import roi_align, sample
from tests.gpu import families
from tests.runs import ROOT, finish, log_of, start
from tools.simulated_gpu.settings import is_simulated

pytestmark = pytest.mark.slow
# Triton's interpreter takes milliseconds for each bin of a RoI.
FEW_BINS = {
    "model.backbone": dict(frozen_stages=1, norm_eval=True),
    "model.roi_head.bbox_roi_extractor.roi_layer.output_size": 2,
    "model.roi_head.bbox_head.roi_feat_size": 2,
    "model.train_cfg.rcnn.sampler.num": 8,
}
MASKS = {
    "model.roi_head.mask_roi_extractor.roi_layer.output_size": 2,
    "model.train_cfg.rcnn.mask_size": 4,
}
SGD = dict(_delete_=True, type="SGD", lr=0.002, momentum=0.9, weight_decay=0.01)
# Two epochs of three updates, under a rising learning rate, with a validation between them.
RUN = {
    "optim_wrapper": dict(optimizer=SGD, accumulative_counts=2),
    "param_scheduler": [dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=10)],
    "auto_scale_lr": None,
    "train_cfg": dict(max_epochs=2, val_interval=1),
    "val_cfg.loss": False,
    "custom_hooks": [dict(type="tests.gpu.families.Watcher"), dict(type="AfterStart")],
}
TWO_SIZES = {
    "train_dataloader.dataset.pipeline.2": dict(
        type="RandomChoiceResize", scales=[(64, 48), (96, 64)], keep_ratio=True
    )
}


@HOOKS.register_module(force=True)
class AfterStart(Hook):
    """Keeps the model's wrapper, and forbids compiling and recording from the first step on."""

    def before_train_iter(self, runner, **_):
        if not runner.iter:
            AfterStart.model, AfterStart.passes = (
                runner.model,
                getattr(runner.model, "_passes", None),
            )
            torch.compiler.set_stance("fail_on_recompile")

    def after_train(self, runner):
        assert getattr(runner.model, "_passes", None) is AfterStart.passes


def first_candidates(matches):
    """Keys that pick the same priors, however many empty slots lie between them."""
    return torch.linspace(0.9, 0, matches.shape[1], device=matches.device).expand(matches.shape)


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    monkeypatch.setattr(sample, "random_keys", first_candidates)
    yield
    torch.compiler.set_stance("default")
    torch.compiler.reset()


@pytest.fixture
def without_inductor(monkeypatch):
    quick = partial(torch.compile, fullgraph=True, dynamic=False, backend="aot_eager")
    monkeypatch.setattr(passes, "compile_whole", quick)
    monkeypatch.setattr(comparison, "compile_whole", quick)


def train(name, data, folder, options, compile, **kwargs):
    torch.compiler.set_stance("default")
    kwargs = dict(precision="fp32", pretrained=str(data / "faster_rcnn_rla.pth"), steps=10) | kwargs
    families.train(name, data, folder, options, compile=compile, **kwargs)
    return families.update(folder)


def assert_trains_as_eagerly(name, data, folder, options, tolerance=2e-3, **kwargs):
    eager, compiled = (
        train(name, data, folder / str(way), options, way, **kwargs) for way in (False, True)
    )
    assert "Compiled in" in log_of(folder / "True")
    assert (compiled - eager).norm() < tolerance * eager.norm()


def test_masks_accumulation_and_validation(data, tmp_path, without_inductor):
    assert_trains_as_eagerly("mask_rcnn_rla", data, tmp_path, FEW_BINS | MASKS | RUN, steps=8)
    assert AfterStart.model.eager_steps == 0
    if is_simulated():
        counts = families.Watcher.counts.total
        assert counts.launches <= 100 and counts.replays == 3  # This step has no update.
        assert (counts.waits, counts.captures, counts.compilations) == (1, 0, 0), (
            families.Watcher.counts.table("line", most="waits", rows=3)
        )


@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a compiler")
def test_two_canvases_through_inductor(data, tmp_path):
    assert_trains_as_eagerly("mask_rcnn_rla", data, tmp_path, FEW_BINS | MASKS | RUN | TWO_SIZES)
    assert len(AfterStart.passes.by_canvas) == 2
    assert AfterStart.model.eager_steps == 0


@pytest.mark.parametrize(
    ("precision", "optimizer"),
    [("fp16", SGD), ("bf16", dict(type="AdamW")), ("fp32", dict(type="RMSprop"))],
)
def test_precisions_and_optimisers(data, tmp_path, without_inductor, precision, optimizer):
    wrapper = dict(optimizer=dict(optimizer, lr=1e-5), loss_scale=dict(init_scale=256.0))
    options = FEW_BINS | RUN | dict(optim_wrapper=wrapper)
    tolerance = 0.01 if precision == "fp32" else 0.5
    kwargs = dict(precision=precision, steps=3, validate=False)
    assert_trains_as_eagerly("faster_rcnn_rla", data, tmp_path, options, tolerance, **kwargs)


def test_the_ivr_head(data, tmp_path, without_inductor):
    options = RUN | {
        "model.train_cfg.rcnn.sampler.num": 4,
        "model.train_cfg.rpn_proposal.max_per_img": 6,
    }
    kwargs = dict(pretrained=None, steps=4, validate=False)
    assert_trains_as_eagerly("ivr_head", data, tmp_path, options, 0.02, **kwargs)


def test_a_batch_that_does_not_fit_takes_an_eager_step(data, tmp_path, without_inductor):
    options = FEW_BINS | RUN | {"train_dataloader.batch_size": 4}  # The third has two images.
    assert_trains_as_eagerly("faster_rcnn_rla", data, tmp_path, options, steps=6, validate=False)
    assert AfterStart.model.eager_steps == 2


@HOOKS.register_module(force=True)
class FreezeTheNeck(Hook):
    def before_train_iter(self, runner, **_):
        if runner.iter == 2:
            runner.network.neck.requires_grad_(False)


def test_freezing_in_mid_run_takes_effect(data, tmp_path, without_inductor):
    hooks = [dict(type="tests.gpu.families.Watcher"), dict(type="FreezeTheNeck")]
    options = FEW_BINS | RUN | dict(custom_hooks=hooks)
    assert_trains_as_eagerly("faster_rcnn_rla", data, tmp_path, options, steps=4, validate=False)
    assert log_of(tmp_path / "True").count("Recording again") == 1


def test_a_wrong_kernel_stops_the_run_before_its_first_step(
    data, tmp_path, without_inductor, monkeypatch
):
    right = roi_align._spread
    monkeypatch.setattr(roi_align, "_spread", lambda *args: right(*args) * 2)
    with pytest.raises(
        RunError, match=r"differs from the eager one: the gradient of .*`--compile`"
    ):
        train("faster_rcnn_rla", data, tmp_path, FEW_BINS | RUN, compile=True)
    assert not list(tmp_path.glob("*.pth"))


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="there is one GPU")
def test_two_ranks(data, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    finish(
        start(
            sys.executable,
            *torchrun,
            "--nproc-per-node=2",
            "-m",
            "tests.gpu.test_compiled",
            data,
            tmp_path,
            cwd=ROOT,
        )
    )
    compiled, eager = (
        [families.update(tmp_path / way, rank) for rank in (0, 1)] for way in ("True", "False")
    )
    assert compiled[0].equal(compiled[1])
    assert (compiled[0] - eager[0]).norm() < 2e-3 * eager[0].norm()


if __name__ == "__main__":
    from pathlib import Path

    from mmvisreason.launch.group import joined

    sample.random_keys = first_candidates
    passes.compile_whole = comparison.compile_whole = partial(
        torch.compile, backend="aot_eager", dynamic=False
    )
    data, out = map(Path, sys.argv[1:])
    with joined():
        for way in (False, True):
            torch.compiler.set_stance("default")
            options = FEW_BINS | RUN | {"train_dataloader.batch_size": 1}
            kwargs = dict(precision="fp32", compile=way, steps=4, validate=False)
            families.train("faster_rcnn_rla", data, out / str(way), options, **kwargs)
