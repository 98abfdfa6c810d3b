"""Rehearsals of the GPU benchmarks, so that time on a card is not spent mending them."""

import json
import subprocess
import sys

import pytest

from tests.runs import ROOT
from tools.simulated_gpu.build import what_is_missing

pytestmark = pytest.mark.slow
needs_the_simulator = pytest.mark.skipif(bool(what_is_missing()), reason=str(what_is_missing()))
SIMULATOR = ["tools.simulated_gpu", "--gpus", "2"]


def run(*command, status=0):
    command = [sys.executable, "-m", *map(str, command)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def report(out, *parts, on=(), factor=20, status=0):
    options = ["--small", "--time-factor", factor, "--out", out, "--parts", *parts]
    printed = run(*on, "tools.benchmarks.gpu_report", *options, status=status)
    assert (out / "report.md").read_text() in printed
    saved = json.loads((out / "report.json").read_text())
    assert list(saved["outcomes"]) == list(parts)
    assert all(row["images_per_second"] > 0 for row in saved["rows"])
    return saved


def test_the_report_on_the_cpu(tmp_path):
    programs = [row["program"].split()[0] for row in report(tmp_path, "mask-2")["rows"]]
    assert programs == ["mmdet", "torchvision", "ours"]


def test_a_full_report_needs_a_gpu():
    assert "There is no GPU" in run("tools.benchmarks.gpu_report", status=2)


def test_parts_that_run_out_of_time_are_reported(tmp_path):
    saved = report(tmp_path, "tests", "faster-2", factor=0.01, status=1)
    assert all("ran out of time" in outcome for outcome in saved["outcomes"].values())


@needs_the_simulator
def test_the_report_on_the_simulated_gpu(tmp_path):
    saved = report(tmp_path, "tests", "faster-2", on=SIMULATOR)
    assert "passed" in saved["outcomes"]["tests"] and len(saved["rows"]) == 3
    assert "mean nothing" in (tmp_path / "report.md").read_text()


@needs_the_simulator
def test_the_compiled_part_on_the_simulated_gpu(tmp_path):
    rows = report(tmp_path, "compiled", on=[*SIMULATOR, "--compiler", "aot_eager"])["rows"]
    assert [row["batch"] for row in rows if "--compile" in row["program"]] == [2, 8]
    assert [row["ratio"] for row in rows if "mmdet" in row["program"]] == [1, 1]


@needs_the_simulator
def test_two_checkouts_of_one_commit_have_the_same_counts(tmp_path):
    options = ["--small", "--models", "faster_rcnn", "--rounds", 2, "--out", tmp_path]
    run("tools.benchmarks.launches", *options, "--checkout", ROOT)
    rows = json.loads((tmp_path / "launches.json").read_text())
    assert [row["mode"] for row in rows] == ["train"] * 3 + ["test"] * 3
    for stock, other, ours in (rows[:3], rows[3:]):
        assert all(other[key] == ours[key] > 0 for key in ("launches", "flops", "bytes"))
        assert ours["waits"] < stock["waits"] and ours["host_ms"] > 0
