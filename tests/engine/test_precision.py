import pytest
import torch

from mmvisreason.engine import PrecisionOptimWrapper
from tests.runs import load, train


def test_a_first_step_that_the_scaler_skips_leaves_no_trace():
    weight = torch.nn.Parameter(torch.ones(64))
    optimizer = torch.optim.SGD([weight], lr=0.1, momentum=0.9, fused=True)
    wrapper = PrecisionOptimWrapper("fp16", optimizer=optimizer)
    wrapper.update_params((weight * torch.inf).sum())
    wrapper.update_params(weight.sum())
    torch.testing.assert_close(weight.data, torch.full([64], 0.9))


@pytest.mark.runs
def test_steps_skipped_by_the_scaler_do_not_end_a_run(scenes, tmp_path):
    train(scenes, tmp_path, precision="fp16", max_iters=2, validate=False)
    assert load(tmp_path / "iter_2.pth")["optimizer"]["loss_scaler"]["scale"] < 2**16


def test_a_fixed_loss_scale_stays():
    weight = torch.nn.Parameter(torch.ones(4))
    wrapper = PrecisionOptimWrapper("fp16", 512, optimizer=torch.optim.SGD([weight], lr=0.1))
    wrapper.update_params((weight * torch.inf).sum())
    assert wrapper.scaler.get_scale() == 512
