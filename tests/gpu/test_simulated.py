"""Starts the processes that have the simulated GPU, which this one cannot get any more."""

import sys

import pytest

from tests.runs import ROOT, finish, start
from tools.simulated_gpu.build import what_is_missing
from tools.simulated_gpu.settings import is_simulated

# What pytest runs on the simulated GPU. List here any file whose tests use `cuda` if there is one.
ON_THE_CARD = [
    "tests/gpu",
]

pytestmark = [
    pytest.mark.skipif(bool(what_is_missing()), reason=str(what_is_missing())),
    pytest.mark.skipif(is_simulated(), reason="this process is one of them"),
]


def simulated(*command):
    return finish(start(sys.executable, "-m", "tools.simulated_gpu", *command, cwd=ROOT))


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_the_tests_on_the_card(marks, tmp_path):
    options = ["-m", marks, "-q", "--tb=short", "--basetemp", tmp_path, "-p", "no:cacheprovider"]
    simulated("pytest", *options, *ON_THE_CARD)
