"""The simulated GPU itself: its values, its counts, and the mistakes that it must catch."""

import threading
from contextlib import nullcontext

import pytest
import torch
import torchvision
from torch import nn
from torch.cuda import CUDAGraph

from tools.simulated_gpu.settings import is_simulated

if not is_simulated():
    pytest.skip("test_simulated.py runs these on the simulated GPU", allow_module_level=True)

import triton
import triton.language as tl

from tools.simulated_gpu.counting import Cost, count
from tools.simulated_gpu.dry import recording, replaying


def ones(*shape, **options):
    return torch.ones(shape, device="cuda", **options)


def cost_of(function):
    with count() as counts:
        function()
    return counts.total


def network():
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.ConvTranspose2d(8, 4, 2, 2),
    ]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 6), nn.LSTMCell(6, 5))


@pytest.mark.parametrize("training", [True, False])
def test_values_and_gradients_equal_the_cpus(training):
    results = []
    for device in ("cpu", "cuda"):
        model = network().to(device, memory_format=torch.channels_last).train(training)
        model[1].running_mean += 0.3
        hidden, _ = model(torch.randn(4, 3, 8, 8).to(device))
        hidden[hidden > 0].square().sum().backward()
        results.append([hidden, *model.buffers(), *(p.grad for p in model.parameters())])
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize("context", [nullcontext, torch.inference_mode])
def test_other_threads_have_values_too(context):
    found = []

    def work():
        with context():
            found.extend(nn.functional.linear(ones(2, 3), ones(1, 3)).flatten().tolist())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert found == [3, 3]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ones(2) + torch.ones(2), "same device"),
        (lambda: ones(2, 2) @ ones(2, 2).half(), "same dtype"),
        (lambda: ones(2, 2).long() @ ones(2, 2).long(), "not implemented"),
        (lambda: torch.conv2d(ones(1, 1, 2, 2), torch.ones(1, 1, 1, 1)), "one device and type"),
        (lambda: ones(2).numpy(), "convert cuda"),
    ],
)
def test_it_refuses_what_a_card_refuses(mistake, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake()


def test_launches_and_waits():
    x, pinned = ones(8), torch.ones(8).pin_memory()
    for function, launches, waits in [
        (lambda: x.view(2, 4).t(), 0, 0),
        (lambda: x + 1, 1, 0),
        (lambda: torch._foreach_mul([x] * 9, 2), 1, 0),
        (lambda: pinned.to("cuda", non_blocking=True), 1, 0),
        (lambda: pinned.to("cuda"), 1, 1),
        (lambda: x.new_tensor([1, 2]), 1, 1),
        (lambda: x[0].item(), 1, 1),
        (x.nonzero, 4, 1),
        (torch.cuda.synchronize, 0, 1),
    ]:
        cost = cost_of(function)
        assert (cost.launches, cost.waits) == (launches, waits)


def test_flops_and_bytes():
    x, row, picks = ones(100, 10), ones(10), ones(5, dtype=torch.long)
    image, weight = ones(1, 4, 8, 8), ones(6, 4, 3, 3)
    for function, flops, elements in [
        (lambda: x + row.expand(100, 10), 0, 1000 + 10 + 1000),
        (lambda: x[:50].mul_(2), 0, 500 + 500),
        (lambda: torch.zeros_like(x), 0, 1000),
        (lambda: torch._foreach_copy_([x, row], [x, row]), 0, 1010 + 1010),
        (lambda: x[picks], 0, 50 + 2 * 5 + 50),
        (lambda: x.index_add_(0, picks, row.expand(5, 10)), 0, 50 + 2 * 5 + 10 + 50),
        (lambda: x @ x.t(), 2 * 100 * 100 * 10, 1000 + 1000 + 10_000),
        (lambda: torch.conv2d(image, weight), 2 * 216 * 36, 256 + 216 + 216),
    ]:
        cost = cost_of(function)
        assert (cost.flops, cost.bytes) == (flops, 4 * elements)


def test_costs_have_their_line():
    x = ones(3, requires_grad=True)
    with count() as counts:
        loss = x.exp()
        loss.backward(loss)
    line = test_costs_have_their_line.__code__.co_firstlineno + 3
    assert counts.by("line")[f"tests/gpu/test_simulator.py:{line}"].launches == 1
    assert counts.by("file")["backward: ExpBackward0"].launches == 1


def test_a_dry_run_reads_what_was_recorded_and_computes_nothing():
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9]]).cuda()
    total = ones(1)

    def step():
        total.add_(1)
        kept = torchvision.ops.nms(boxes, boxes[:, 3], 0.5)
        return kept.tolist(), boxes[:, 2].tolist(), boxes[boxes > 4].shape, total.item()

    with recording() as tape:
        assert step() == ([2, 1], [4, 4, 9], (5,), 2)
    with replaying(tape):
        assert not torch._C._len_torch_dispatch_stack()
        assert step() == ([2, 1], [4, 4, 9], (5,), 2)
    assert total.item() == 2
    with pytest.raises(RuntimeError, match="the recorded run did not"), replaying(tape):
        total.item()
    with pytest.raises(RuntimeError, match="dry run ended"), replaying(tape):
        pass


@triton.jit
def _halve(x):
    return x / 2


@triton.jit
def _half_sums(source, target, width: tl.constexpr):
    row = tl.program_id(0)
    tl.store(target + row, _halve(tl.load(source + row * width + tl.arange(0, width)).sum(0)))


@torch.library.custom_op("simulator_test::half_sums", mutates_args=(), device_types="cuda")
def half_sums(x: torch.Tensor) -> torch.Tensor:
    result = x.new_empty(len(x))
    _half_sums[(len(x),)](x.contiguous(), result, x.shape[1])
    return result


half_sums.register_fake(lambda x: x.new_empty(len(x)))
half_sums.register_autograd(lambda _, gradient: gradient[:, None].expand(-1, 4) / 2)


def test_a_triton_kernel_is_compiled_once_and_has_values():
    x = torch.arange(16.0).view(2, 8).cuda()
    assert cost_of(lambda: half_sums(x)) == Cost(launches=1, compilations=1, bytes=72)
    assert cost_of(lambda: half_sums(x)) == Cost(launches=1, bytes=72)
    assert half_sums(x).tolist() == [14, 46]
    with pytest.raises(triton.CompilationError, match="power of 2"):
        half_sums(ones(2, 3))


def test_a_graph_reads_addresses_and_keeps_numbers():
    x, pinned, rate, graph = ones(2), torch.ones(2).pin_memory(), torch.tensor(2.0), CUDAGraph()
    total = ones(2)
    with count() as counts, torch.cuda.graph(graph):
        total += x * rate + pinned.to("cuda", non_blocking=True)
    assert (counts.total.captured, counts.total.captures, counts.total.bytes) == (4, 1, 0)
    assert total.tolist() == [1, 1]
    x.fill_(10), pinned.fill_(100), rate.fill_(1000)
    cost = cost_of(graph.replay)
    assert (cost.launches, cost.replays, cost.bytes) == (0, 1, 84)
    assert total.tolist() == [121, 121]


def test_graphs_of_one_pool_overwrite_each_others_temporaries():
    x, first, second = ones(4), CUDAGraph(), CUDAGraph()
    with torch.cuda.graph(first):
        x.copy_(x * 7)
    with torch.cuda.graph(second, pool=first.pool()):
        kept = x + 1
    second.replay()
    assert kept.tolist() == [2] * 4
    first.replay()
    assert kept.tolist() == [7] * 4


def test_a_graph_must_not_outlive_its_input():
    x, graph = torch.empty(2**29, device="cuda"), CUDAGraph()  # Too large to share a segment.
    with torch.cuda.graph(graph):
        x[0].zero_()
    del x
    torch.cuda.empty_cache()
    with pytest.raises(RuntimeError, match="illegal memory access"):
        graph.replay()


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x[0].item(),
        lambda x: x.tolist(),
        lambda x: x[x > 0],
        lambda x: x.new_tensor([1.0]),
        lambda x: torchvision.ops.nms(x[None], x[:1], 0.5),
    ],
)
def test_the_host_cannot_wait_during_a_capture(read):
    x = ones(4)
    with (
        torch.cuda.stream(torch.cuda.current_stream()),  # A failed capture leaves its own active.
        pytest.raises(RuntimeError, match="captur"),
        torch.cuda.graph(CUDAGraph()),
    ):
        read(x)
    assert (x + torch.rand_like(x)).min() >= 1


def test_a_compiled_and_captured_step_equals_the_eager_one():
    def loss_of(model, x):
        return half_sums(model(x).mean((2, 3)).sin() * 3 + 1).square().sum()

    def update(model, optimizer, loss_of, x):
        loss_of(model, x).backward()
        optimizer.step()

    eager, fast = (network()[:4].cuda() for _ in range(2))
    x, rate = torch.randn(2, 3, 8, 8).cuda(), torch.tensor(0.01).cuda()
    steps = [
        (model, torch.optim.SGD(model.parameters(), rate, 0.9, fused=True), function, x)
        for model, function in ((eager, loss_of), (fast, torch.compile(loss_of, fullgraph=True)))
    ]
    update(*steps[0])
    assert cost_of(lambda: update(*steps[1])).compilations == 2
    fast.zero_grad()
    with count() as capture, torch.cuda.graph(graph := CUDAGraph()):
        update(*steps[1])
    for _ in range(2):
        x.normal_(), rate.mul_(2), eager.zero_grad()
        slow, replay = cost_of(lambda: update(*steps[0])), cost_of(graph.replay)
    torch.testing.assert_close(fast.state_dict(), eager.state_dict())
    assert capture.total.compilations == 0 and 0 < capture.total.captured < slow.launches
    assert (replay.launches, replay.flops) == (0, slow.flops)
