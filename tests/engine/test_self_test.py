import pytest
import torch

from mmvisreason.engine import self_test as module
from mmvisreason.errors import InputError
from tests.runs import ROOT, finish, start

CPU = torch.device("cpu")


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_sound_device_passes(monkeypatch, precision):
    monkeypatch.setattr(module, "resolve_precision", lambda *_: precision)
    lines = module.self_test(CPU)
    assert [line.partition(":")[0] for line in lines] == ["Ops", "Precision", "Collectives"]
    assert f"step in {precision}" in lines[1]


def test_a_missing_kernel_is_named(monkeypatch):
    def missing(*_):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(module.plain, "nms", missing)
    with pytest.raises(InputError, match=r"ops failed on rank 0 \(cpu\): no kernel image"):
        module.self_test(CPU)


def test_wrong_arithmetic_is_found(monkeypatch):
    step = module._step
    monkeypatch.setattr(module, "resolve_precision", lambda *_: "bf16")
    monkeypatch.setattr(module, "_step", lambda n, x, p: step(n, x, p) * (1 + (p == "bf16")))
    with pytest.raises(InputError, match=r"precision failed.*a step in bf16 is"):
        module.self_test(CPU)


@pytest.mark.slow
def test_two_ranks():
    output = finish(start(ROOT / "tools/launch.sh", 2, "check", "--device"))
    assert "2 ranks summed 32 MiB over gloo" in output
