import shutil
import sys

import pytest

from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.errors import InputError
from tests.runs import CONFIG, finish, score, start, train

pytestmark = pytest.mark.runs


def test_another_runs_checkpoint_is_not_resumed_into_an_occupied_folder(trained, tmp_path):
    foreign = shutil.copy(trained / "epoch_1.pth", tmp_path)
    with pytest.raises(InputError, match=r"holds the checkpoint epoch_3\.pth"):
        WorkDir(trained).to_resume(foreign)
    assert WorkDir(trained).to_resume(str(trained / "epoch_1.pth")).name == "epoch_1.pth"


@pytest.mark.parametrize("resume", [None, "auto"])
def test_best_weights_alone_occupy_a_folder(tmp_path, resume):
    (tmp_path / "best.pth").touch()
    with pytest.raises(InputError, match=r"best\.pth"):
        WorkDir(tmp_path).to_resume(resume)


def test_a_live_run_holds_its_folder_until_it_ends(tmp_path):
    code = "import fcntl,time; fcntl.lockf(f:=open('.lock','a'),2); print(flush=1); time.sleep(60)"
    other = start(sys.executable, "-c", code, cwd=tmp_path)
    other.stdout.readline()
    with pytest.raises(InputError, match="Another run is training"), WorkDir(tmp_path).claimed():
        pass
    other.kill()
    finish(other, status=-9)
    with WorkDir(tmp_path).claimed():
        pass


def test_the_dumped_config_outlives_resumes_and_finds_the_test_data(scenes, trained, tmp_path):
    options = {"load_from": str(trained / "epoch_3.pth")}
    train(scenes, tmp_path, options, max_iters=1, validate=False)
    dumped = tmp_path / f"{CONFIG}.py"
    first = dumped.read_text()
    train(scenes, tmp_path, options, max_iters=2, validate=False, resume="auto")
    assert dumped.read_text() == first
    assert "coco/bbox_mAP" in score(None, tmp_path / "iter_2.pth", tmp_path, config=dumped)
