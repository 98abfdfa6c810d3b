import pytest
import torch

from mmvisreason.errors import InputError
from mmvisreason.launch import device


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setattr(device, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(device, "_DRIVER_FILES", tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    for name in device._GPU_REQUESTS:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("name", ["CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS"])
def test_a_gpu_that_was_asked_for_is_not_replaced_by_the_cpu(monkeypatch, name):
    assert device.select_device().type == "cpu"
    monkeypatch.setenv(name, "0")
    with pytest.raises(InputError, match=f"{name}=0"):
        device.select_device()


def test_an_unusable_card_is_named_and_the_cpu_can_be_asked_for(monkeypatch, tmp_path):
    (tmp_path / "nvidia0").touch()
    (tmp_path / "version").write_text("NVRM version: 535.54\nGCC version: 12\n")
    (tmp_path / "gpus/0").mkdir(parents=True)
    (tmp_path / "gpus/0/information").write_text("Model: \t Tesla V100\nIRQ: 1\n")
    with pytest.raises(InputError, match=r"(?s)535\.54.*Tesla V100.*pip install"):
        device.select_device()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device.select_device().type == "cpu"


def test_more_ranks_than_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(InputError, match="8 ranks need 8 GPUs, and this node shows 2"):
        device.select_device()


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), "fp16"), ((8, 0), "bf16")])
def test_auto_precision_follows_the_card(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert device.resolve_precision("auto", torch.device("cuda")) == expected
