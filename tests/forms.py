"""Run a test in each form of the operations: all three on the CPU, and on a GPU if there is one."""

import pytest
import torch

from mmvisreason.ops import forms

GPUS = ["cuda"] * torch.cuda.is_available()


@pytest.fixture(params=["cpu", "gpu form", "compiled form", *GPUS])
def device(request, monkeypatch):
    if request.param.endswith(" form"):
        monkeypatch.setattr(forms, "of", lambda tensor: request.param.split()[0])
    if request.param == "cuda":
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return torch.device("cuda" if request.param == "cuda" else "cpu")
