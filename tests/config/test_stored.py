"""A config in a checkpoint comes from whoever made the file."""

import pytest
import torch
from mmengine import Config

from mmvisreason import apis
from mmvisreason.errors import InputError
from tests import runs

pytestmark = pytest.mark.runs


@pytest.fixture
def edited(trained, tmp_path, monkeypatch):
    """Save the checkpoint with dotted keys set. Importing `marker.registry` would leave a file."""
    (tmp_path / "marker").mkdir()
    (tmp_path / "marker/__init__.py").write_text("open('ran', 'w').close()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def edit(options):
        content = runs.load(trained / "epoch_3.pth")
        config = Config(content["meta"]["resolved_config"])
        config.merge_from_dict(options)
        content["meta"]["resolved_config"] = config.to_dict()
        torch.save(content, "edited.pth")
        return tmp_path / "edited.pth"

    yield edit
    assert not (tmp_path / "ran").exists()


CALL = dict(_delete_=True, type="os.mkdir", path="ran")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model", CALL),
        ("model.neck", CALL),
        ("model.neck.type", "marker.FPN"),
        ("model.neck.type", "mmdet.PAFPN"),
        ("model.neck.type", ["FPN"]),
        ("model.neck._scope_", "marker"),
        ("default_scope", "marker"),
        ("model.data_preprocessor.batch_augments", [CALL]),
        ("model.test_cfg.rcnn.nms.type", "open('ran', 'w')"),
        ("model.test_cfg.rpn.nms.type", "Resize"),
        ("test_dataloader.dataset.pipeline", [CALL]),
    ],
)
def test_an_unlisted_type_is_refused(edited, key, value):
    path = edited({key: value})
    with pytest.raises(InputError, match=rf"has {key}.*could run code.*--config"):
        apis.Inferencer(path)
    with pytest.raises(InputError, match="could run code"):
        apis.export(path, "out.safetensors")


def test_a_config_of_ones_own_replaces_it(edited, scenes):
    model = apis.Inferencer(edited({"model.neck": CALL}), runs.CONFIG)
    assert model.classes == ["disc", "triangle", "star"]


def test_imports_hooks_and_files_are_left_out(edited, scenes):
    options = {
        "custom_imports": dict(imports=["marker"]),
        "custom_hooks": [CALL],
        "model.backbone.init_cfg": dict(_delete_=True, type="Pretrained", checkpoint="absent.pth"),
        "model.neck.init_cfg": dict(type="marker.Init"),
        "model.missing": dict(proposals="absent.json"),
    }
    assert len(apis.Inferencer(edited(options))(scenes / "val/00001.png")[0].labels)


@pytest.mark.parametrize("options", [{"model": 1}, {"test_dataloader.dataset.pipeline": "abc"}])
def test_a_broken_one_is_a_clear_fault(edited, options):
    with pytest.raises(InputError, match="gives no `model`"):
        apis.Inferencer(edited(options))
