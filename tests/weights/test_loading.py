import argparse
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from safetensors.torch import save_file

from mmvisreason.apis import init_model
from mmvisreason.errors import InputError
from mmvisreason.models.backbones import ResNet
from mmvisreason.weights import load_backbone, read_checkpoint
from tests.runs import CONFIG, load


class Call:
    def __init__(self, function, *args):
        self.call = (function, args)

    def __reduce__(self):
        return self.call


def tiny(depth=14, **options):
    return ResNet(depth=depth, base_channels=4, **options)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_would_create_a_file_creates_none(tmp_path, zipped):
    marker, path = tmp_path / "created", tmp_path / "w.pth"

    def save(payload):
        content = dict(state_dict=dict(w=torch.ones(2)), extra=payload)
        torch.save(content, path, _use_new_zipfile_serialization=zipped)

    for payload in (Call(open, str(marker), "w"), Call(exec, f"open({str(marker)!r}, 'w')")):
        save(payload)
        assert read_checkpoint(path).state["w"].tolist() == [1, 1]
        assert "state_dict" in CheckpointLoader.load_checkpoint(str(path))
    for payload in (Call(os.mkdir, str(marker)), Call(Path.touch, marker)):
        save(payload)
        with pytest.raises(InputError, match="not a readable checkpoint"):
            read_checkpoint(path)
    assert not marker.exists()


def test_what_trainers_pickle_beside_the_weights_is_no_obstacle(tmp_path):
    meta = dict(CLASSES=("a", "b"), best=np.float64(0.25), cfg=ConfigDict(a=dict(b=1)))
    extras = [HistoryBuffer([1.0], [1]), argparse.Namespace(lr=1), np.ones(3)]
    torch.save(dict(state_dict={"module.w": torch.ones(1)}, meta=meta, x=extras), tmp_path / "w")
    checkpoint = read_checkpoint(tmp_path / "w")
    assert (list(checkpoint.state), checkpoint.classes) == (["w"], ["a", "b"])
    assert checkpoint.meta["best"] == 0.25


@pytest.mark.parametrize("prefix", ["", "module.", "backbone.", "module.network.", "model.body."])
def test_an_unambiguous_prefix_is_stripped(tmp_path, prefix):
    source, target = tiny(), tiny()
    save_file({prefix + k: v for k, v in source.state_dict().items()}, tmp_path / "w.bin")
    load_backbone(target, read_checkpoint(tmp_path / "w.bin"))
    torch.testing.assert_close(target.state_dict(), source.state_dict())


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: tiny(50).state_dict(), r"Only in the file: layer1\.1"),
        (lambda: tiny(width_per_group=128).state_dict(), "Other shapes"),
        (lambda: {"features.0.weight": torch.ones(1)}, "found 0 of 85 tensors"),
        (lambda: tiny().state_dict() | {"bn1.bias": torch.full([4], torch.nan)}, "Not finite"),
        (lambda: tiny().state_dict(prefix="a.") | tiny().state_dict(prefix="b."), "several"),
        (lambda: [1, 2], "holds no state dict"),
        (lambda: dict(state_dict=tiny().state_dict(), meta=dict(format_version=99)), "Upgrade"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, state, message):
    torch.save(state(), tmp_path / "w.pth")
    with pytest.raises(InputError, match=message):
        load_backbone(tiny(), read_checkpoint(tmp_path / "w.pth"))


@pytest.mark.parametrize("keep", [0, 1, 100, -100])
def test_a_file_that_is_cut_short_is_named(tmp_path, keep):
    path = tmp_path / "w.pth"
    torch.save(tiny().state_dict(), path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"w\.pth is not a readable"):
        read_checkpoint(path)


def test_a_detector_loads_from_mmdet_2_but_not_from_mmdet_1(trained, tmp_path):
    state = load(trained / "epoch_3.pth")["state_dict"]
    for version in ("2.10.0", "1.1.0"):
        meta = dict(mmdet_version=version, CLASSES=("x", "y", "z"), config="model = dict()")
        torch.save(dict(meta=meta, state_dict=state), tmp_path / version)
    model = init_model(CONFIG, tmp_path / "2.10.0")
    torch.testing.assert_close(dict(model.state_dict()), state)
    assert model.dataset_meta["classes"] == ["x", "y", "z"]
    assert not model.training
    with pytest.raises(InputError, match=r"mmdet 1.*--pretrained"):
        init_model(CONFIG, tmp_path / "1.1.0")
