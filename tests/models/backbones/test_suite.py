"""What every backbone must do."""

import sys

import pytest
import torch
from torch.nn.modules.batchnorm import _NormBase

from mmvisreason.models import backbones
from tests.models.backbones.networks import (
    NARROW,
    build,
    loss_of,
    outputs_and_gradients,
    randomised,
)
from tests.runs import ROOT, finish, start

every_backbone = pytest.mark.parametrize("options", NARROW.values(), ids=NARROW)


def images(dtype=torch.float32):
    return torch.randn(2, 3, 35, 45, generator=torch.Generator().manual_seed(0)).to(dtype)


def without_gradient(net):
    return [name for name, p in net.named_parameters() if p.requires_grad != (p.grad is not None)]


def test_no_backbone_is_left_out():
    assert {options["type"] for options in NARROW.values()} == set(backbones.__all__) - {"Backbone"}


@every_backbone
def test_any_stages_of_an_odd_image_and_a_gradient_for_all_that_trains(options):
    whole = randomised(build(options)).eval()
    with torch.no_grad():
        expected = whole(images())
    assert len(expected) == whole.num_stages
    for indices in [(-1,), (0, -1) if options.get("with_hidden") else (0, 1)]:
        net = build(options, out_indices=indices).eval()
        net.load_state_dict(whole.state_dict())
        outputs = net(images())
        assert [output.shape[1] for output in outputs] == net.widths
        for index, output in zip(indices, outputs, strict=True):
            assert (output - expected[index]).abs().max() <= 1e-4 * output.abs().max()
        loss_of(outputs).backward()
        assert without_gradient(net) == []


@every_backbone
@pytest.mark.parametrize("frozen_stages", [0, 2])
def test_frozen_stages_stay_as_they_are_and_the_rest_learns(options, frozen_stages):
    net = randomised(build(options, frozen_stages=frozen_stages))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, weight_decay=0.1)
    before = net.eval().train()(images())
    loss_of(before).backward()
    assert without_gradient(net) == []
    optimizer.step()
    unchanged = [torch.equal(a, b) for a, b in zip(before, net(images()), strict=True)]
    assert unchanged == [stage < frozen_stages for stage in range(net.num_stages)]
    assert not next(net.parameters()).requires_grad


@every_backbone
@pytest.mark.parametrize("norm_eval", [True, False])
def test_norm_eval_keeps_the_statistics(options, norm_eval):
    net = build(options, norm_eval=norm_eval).train()
    net(images())
    norms = [module for module in net.modules() if isinstance(module, _NormBase)]
    assert any(norm.running_mean.any() for norm in norms) == (bool(norms) and not norm_eval)


@every_backbone
def test_checkpointing_keeps_less_and_changes_nothing(options):
    results, kept = [], []
    for with_cp in (False, True):
        net, sizes = randomised(build(options, with_cp=with_cp)), []

        def keep(tensor, sizes=sizes):
            sizes.append(tensor.numel())
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            results.append(outputs_and_gradients(net, lambda net=net: net(images())))
        kept.append(sum(sizes))
    torch.testing.assert_close(*results)
    assert kept[1] < 0.8 * kept[0]


@every_backbone
def test_autocast_stays_in_bf16_and_near_float32(options):
    net = randomised(build(options)).to(memory_format=torch.channels_last).eval()
    with torch.no_grad():
        expected = net(images())
        with torch.autocast("cpu"):
            for output, exact in zip(net(images()), expected, strict=True):
                assert (output - exact).norm() < 0.1 * exact.norm()
    with torch.autocast("cpu"):
        outputs = net.train()(images())
    assert outputs[0].dtype == torch.bfloat16
    loss_of(outputs).backward()
    assert all(p.grad.isfinite().all() for p in net.parameters() if p.requires_grad)


def train_as_rank(rank, store):
    """Two steps under DDP, whose gradients must be the mean of both images' own."""
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    for name, options in NARROW.items():
        for extra in ({}, dict(frozen_stages=1, with_cp=True)):
            net = randomised(build(options, norm_eval=True, **extra)).double().eval()
            trainable = [p for p in net.parameters() if p.requires_grad]
            expected = torch.autograd.grad(loss_of(net(images(torch.float64))), trainable)
            wrapped = torch.nn.parallel.DistributedDataParallel(net)
            for _ in range(2):
                net.zero_grad()
                loss_of(wrapped(images(torch.float64)[rank : rank + 1])).backward()
            torch.testing.assert_close([p.grad for p in trainable], list(expected), msg=name)
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_two_ranks(tmp_path):
    module = "import mmvisreason; from tests.models.backbones.test_suite import train_as_rank"
    calls = [f"{module}; train_as_rank({rank}, {str(tmp_path / 'store')!r})" for rank in (0, 1)]
    ranks = [start(sys.executable, "-c", call, cwd=ROOT, OMP_NUM_THREADS="1") for call in calls]
    try:
        for rank in ranks:
            finish(rank)
    finally:
        for rank in ranks:
            rank.kill()
