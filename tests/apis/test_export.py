import pytest
import torch
from safetensors.torch import load_file

from mmvisreason import apis
from mmvisreason.cli import main
from mmvisreason.errors import InputError
from tests import runs

pytestmark = pytest.mark.runs


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.safetensors"
    assert main(["export", str(trained / "epoch_3.pth"), str(path)]) == 0
    return path


def detections(scenes, *model):
    return [one.to_dict() for one in apis.Inferencer(*model)(scenes / "val")]


def test_it_holds_the_weights_and_no_state_or_path(exported, trained, scenes):
    wanted = runs.load(trained / "epoch_3.pth")["state_dict"]
    torch.testing.assert_close(load_file(exported), wanted, rtol=0, atol=0)
    assert exported.stat().st_size < (trained / "epoch_3.pth").stat().st_size / 2
    assert str(scenes.parent).encode() not in exported.read_bytes()


def test_predict_test_and_pretrained_read_it(exported, trained, scenes, tmp_path):
    assert detections(scenes, exported) == detections(scenes, trained / "epoch_3.pth")
    runs.score(scenes, exported, tmp_path)
    assert (tmp_path / "metrics.json").read_text() == (trained / "metrics.json").read_text()
    frozen = {"model.backbone.frozen_stages": 1, "model.backbone.warm_start": True}
    runs.train(scenes, tmp_path, frozen, pretrained=str(exported), max_iters=1, validate=False)
    (saved,) = tmp_path.glob("*.pth")
    key = "backbone.conv1.weight"
    assert runs.load(saved)["state_dict"][key].equal(load_file(exported)[key])


def test_bare_weights_need_a_config_once(exported, scenes, tmp_path):
    bare, out = tmp_path / "bare.pth", tmp_path / "out.safetensors"
    torch.save(load_file(exported), bare)
    with pytest.raises(InputError, match=r"holds no config.*--config"):
        apis.export(bare, out)
    apis.export(bare, out, config=runs.CONFIG)
    assert detections(scenes, out) == detections(scenes, bare, runs.CONFIG)
    assert apis.Inferencer(out).classes == ["0", "1", "2"]


def test_it_replaces_no_checkpoint(exported, trained):
    for out, message in [(trained / "epoch_2.pth", "End its name"), (exported, "itself")]:
        with pytest.raises(InputError, match=message):
            apis.export(exported, out)
