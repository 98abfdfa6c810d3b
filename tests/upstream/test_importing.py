import sys

import pytest
from mmengine import Config

from tests.runs import finish, python, start, write_config

pytestmark = pytest.mark.runs


def test_importing_the_package_and_the_command_loads_nothing_heavy():
    loaded = python("import sys, mmvisreason.cli; print(*sys.modules)").split()
    assert not {"torch", "numpy", "mmengine", "cv2"} & set(loaded)


def test_bases_from_mmdet_and_from_us(tmp_path):
    stock = write_config(tmp_path, "", "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py")
    assert Config.fromfile(stock).model.type == "MaskRCNN"
    assert Config.fromfile(write_config(tmp_path, "")).model.backbone.depth == 14


def test_bases_work_when_mmengine_was_imported_first(tmp_path):
    path = write_config(tmp_path, "", "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py")
    code = (
        f"import mmengine, mmvisreason; print(mmengine.Config.fromfile({str(path)!r}).model.type)"
    )
    assert "RetinaNet" in python(code)


def test_a_compiled_mmcv_is_not_replaced(tmp_path):
    (tmp_path / "mmcv").mkdir()
    (tmp_path / "mmcv/__init__.py").touch()
    (tmp_path / "mmcv/_ext.py").write_text("nms = 'compiled'")
    assert "compiled" in python("import mmvisreason, mmcv._ext as e; print(e.nms)", cwd=tmp_path)


def test_a_compiled_kernel_reads_and_writes_in_nchw(tmp_path):
    (tmp_path / "mmcv").mkdir()
    (tmp_path / "mmcv/__init__.py").touch()
    (tmp_path / "mmcv/ops.py").write_text("from mmcv._ext import *")
    (tmp_path / "mmcv/_ext.py").write_text("def copy(x, out): out.view(-1)[:] = x.view(-1)")
    code = """
import mmvisreason, mmcv.ops, torch
x, out = (torch.rand(1, 2, 3, 4).to(memory_format=torch.channels_last) for _ in range(2))
mmcv._ext.copy(x, out)
assert out.equal(x)
"""
    python(code, cwd=tmp_path)


def test_mmdet_takes_mmcv_2_2(tmp_path):
    (tmp_path / "mmcv.py").write_text("__version__ = '2.2.0'")
    code = "import mmvisreason, mmdet, mmcv; print(mmcv.__version__)"
    assert python(code, cwd=tmp_path).split()[0] == "2.2.0"


def test_multimodal_models_are_off_beside_transformers_5(tmp_path):
    (tmp_path / "transformers").mkdir()
    (tmp_path / "transformers/__init__.py").touch()
    (tmp_path / "transformers-5.1.0.dist-info").mkdir()
    (tmp_path / "transformers-5.1.0.dist-info/METADATA").write_text(
        "Metadata-Version: 2.1\nName: transformers\nVersion: 5.1.0\n"
    )
    code = "import mmvisreason, mmpretrain.utils.dependency as d; print('on:', d.WITH_MULTIMODAL)"
    assert "on: False" in python(code, cwd=tmp_path)


def test_a_missing_libgl_is_one_line(tmp_path):
    (tmp_path / "cv2.py").write_text(
        "raise ImportError('libGL.so.1: cannot open shared object file: No such file')"
    )
    output = finish(start(sys.executable, "-m", "mmvisreason", "demo", cwd=tmp_path), status=1)
    assert output.splitlines() == [output.strip()]
    assert "libGL.so.1" in output
    assert "apt-get install libgl1 libglib2.0-0" in output
