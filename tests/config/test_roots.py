import shutil

from mmengine import Config

from mmvisreason.catalog import CONFIG_DIR
from mmvisreason.config.detection import prepare_data
from mmvisreason.config.loading import load_config
from mmvisreason.config.roots import is_inherited
from tests.runs import write_config


def test_every_default_root_counts_as_inherited():
    for path in CONFIG_DIR.glob("_base_/datasets/*.py"):
        dataset = Config.fromfile(path).get("train_dataloader", {}).get("dataset", {})
        assert "data_root" not in dataset or is_inherited(dataset.data_root), path
    assert is_inherited("data/coco/annotations/instances_val2017.json")
    assert not any(map(is_inherited, ["data/coco2", "data/pets", "/data/coco", "data"]))


def test_a_child_may_move_to_another_configs_default_root(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes, "data/pennfudan")
    cfg = load_config(write_config(tmp_path, "data_root = 'data/pennfudan'"))
    prepare_data(cfg, ["train"], None, None)
    assert cfg.train_dataloader.dataset.data_root == "data/pennfudan"
