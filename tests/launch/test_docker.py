import os
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.runs import ROOT, finish, start

pytestmark = pytest.mark.runs


def test_the_image_pins_every_dependency():
    lines = (ROOT / "docker/requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for line in (ROOT / "docker/Dockerfile").read_text().splitlines():
        if line.startswith("ARG TORCH") and "_VERSION=" in line:
            name, version = line.removeprefix("ARG ").lower().split("_version=")
            pins[name] = version
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(needed.name)] in needed.specifier


def test_the_launcher_sets_gpus_memory_and_mounts(tmp_path, monkeypatch):
    (tmp_path / "docker").write_text('#!/bin/sh\nprintf "%s|" "$@"\n')
    (tmp_path / "docker").chmod(0o755)
    (tmp_path / "my data").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    command = [ROOT / "docker/run.sh", "dist_train.sh", "my config.py", 2]
    env = dict(DATA="my data", CACHE="cache", DEVICES="0,1", NNODES="2")
    words = finish(start(*command, cwd=tmp_path, **env))
    for expected in (
        f"--user|{os.getuid()}:{os.getgid()}|--read-only|",
        "--shm-size|16g|",
        f'type=bind,"source={tmp_path}/my data",target=/data,readonly|',
        '--gpus|"device=0,1"|--network|host|',
        "--env|NNODES|",
    ):
        assert expected in words
    assert words.endswith("|mmvisreason|dist_train.sh|my config.py|2|")
    assert "not a folder" in finish(start(*command, cwd=tmp_path, DATA="absent"), status=2)
