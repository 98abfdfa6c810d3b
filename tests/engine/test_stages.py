import json

import pytest
import torch
from mmengine.registry import PARAM_SCHEDULERS

from mmvisreason import apis
from mmvisreason.config.loading import load_config
from tests.fine_grained import tiny, write_digits
from tests.runs import ROOT, finish, load, log_of, start

pytestmark = pytest.mark.runs

CONFIG = "acnet_vgg16_cub"


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"))


def train(digits, folder, **options):
    return apis.train(tiny(CONFIG), data_root=digits, work_dir=folder, precision="fp32", **options)


@pytest.fixture(scope="module")
def whole(digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    train(digits, folder)
    return folder


def changed_parts(folder, first, second):
    before, after = (load(folder / f"epoch_{n}.pth")["state_dict"] for n in (first, second))
    return {key.split(".")[0] for key in before if not torch.equal(before[key], after[key])}


def test_the_backbone_and_its_statistics_change_in_the_second_stage_only(whole):
    assert changed_parts(whole, 1, 2) == {"head"}
    assert changed_parts(whole, 2, 3) == {"head", "backbone"}
    states = [load(whole / f"epoch_{n}.pth")["state_dict"] for n in (2, 3)]
    assert [state["backbone.bn1.num_batches_tracked"] for state in states] == [0, 5]
    assert all(word in log_of(whole) for word in ("leaf1_share", "leaf1_top1", "leaves/top1_1"))


@pytest.mark.parametrize("step", [7, 10, 12])
def test_a_resumed_run_ends_with_the_same_weights(whole, digits, tmp_path, step):
    train(digits, tmp_path, max_iters=step, validate=False)
    train(digits, tmp_path, resume="auto", validate=False)
    ours, expected = (load(folder / "epoch_4.pth")["state_dict"] for folder in (tmp_path, whole))
    torch.testing.assert_close(ours, expected, atol=0, rtol=0)


def test_a_random_backbone_is_not_frozen(digits, tmp_path):
    train(digits, tmp_path, pretrained="none", max_iters=10, validate=False)
    assert changed_parts(tmp_path, 1, 2) == {"head", "backbone"}


def test_a_resumed_run_may_cut_the_first_stage_short(whole, digits, tmp_path):
    cfg = tiny(CONFIG)
    cfg.custom_hooks[0].frozen_epochs = 0
    first = str(whole / "epoch_1.pth")
    apis.train(cfg, data_root=digits, work_dir=tmp_path, resume=first, max_iters=15, validate=False)
    assert changed_parts(tmp_path, 2, 3) == {"head", "backbone"}


def test_the_second_stage_starts_a_fresh_optimiser(digits, tmp_path):
    cfg = tiny("acnet_r18_cub_small")
    apis.train(cfg, data_root=digits, work_dir=tmp_path, max_iters=12, validate=False)
    states = load(tmp_path / "iter_12.pth")["optimizer"]["state"].values()
    assert {int(state["step"]) for state in states} == {2}


def test_the_shipped_rates_and_weight_decay():
    cfg = load_config(CONFIG)
    options = {key: v for key, v in cfg.optim_wrapper.optimizer.items() if key != "type"}
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], **options)
    schedulers = [PARAM_SCHEDULERS.build(dict(s, optimizer=optimizer)) for s in cfg.param_scheduler]
    seen = []
    for _ in range(cfg.train_cfg.max_epochs):
        seen.append((optimizer.param_groups[0]["lr"], optimizer.param_groups[0]["weight_decay"]))
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    assert cfg.custom_hooks[0].frozen_epochs == 60
    expected = {0: (1, 5e-6), 59: (0.25**4, 5e-6), 60: (1e-3, 5e-4), 119: (1e-6, 5e-4)}
    for epoch, pair in expected.items():
        assert seen[epoch] == pytest.approx(pair)


@pytest.mark.slow
@pytest.mark.parametrize("name", [CONFIG, "vsram_r50_cub", "ram_cluttered_mnist"])
def test_two_ranks_train_in_bf16_and_score_as_one_does(name, digits, tmp_path):
    tiny(name).dump(str(tmp_path / "tiny.py"))
    out, script = tmp_path / "out", ROOT / "tools/dist_train.sh"
    flags = ["--data-root", digits, "--work-dir", out, "--precision", "bf16"]
    finish(start(script, tmp_path / "tiny.py", 2, *flags))
    assert ("backbone" in changed_parts(out, 1, 2)) == (name != CONFIG)
    assert "backbone" in changed_parts(out, 2, 3)
    scores = apis.test(tiny(name), out / "epoch_4.pth", data_root=digits, work_dir=tmp_path)
    assert scores == pytest.approx(json.loads((out / "metrics.json").read_text()), abs=1e-4)
