"""Starts the process that has the simulated GPU, which this one cannot get any more.

That process runs what on_the_card.txt lists, as do `make test-gpu` and `make gpu-report` on a real
card. Add to it any file or test that uses `cuda` when there is one.
"""

import os
import sys

import pytest

from tests.runs import ROOT, start
from tools.simulated_gpu.build import what_is_missing

pytestmark = [
    pytest.mark.skipif(bool(what_is_missing()), reason=str(what_is_missing())),
    pytest.mark.skipif("MMVISREASON_GPU" in os.environ, reason="this process has a GPU itself"),
]


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_the_tests_on_the_card(marks, tmp_path):
    simulator = [sys.executable, "-m", "tools.simulated_gpu", "--gpus", 2]
    options = ["-m", marks, "-q", "--tb=short", "--basetemp", tmp_path, "-p", "no:cacheprovider"]
    tests = start(*simulator, "pytest", *options, "@tests/gpu/on_the_card.txt", cwd=ROOT)
    output = "".join(tests.communicate())
    if tests.returncode or " passed" not in output:
        pytest.fail(output, pytrace=False)
