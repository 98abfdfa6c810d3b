import json

import pytest

from mmvisreason.cli import main


@pytest.mark.slow
def test_the_demo_learns_scenes_that_it_has_not_seen(tmp_path, capsys):
    assert main(["demo", "--work-dir", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["coco/bbox_mAP"] >= 0.5
    assert str(tmp_path / "pictures") in capsys.readouterr().out
    assert len(list((tmp_path / "pictures").iterdir())) == 12
