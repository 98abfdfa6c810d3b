import os
from pathlib import Path

import pytest

import mmvisreason  # noqa: F401  (before any test imports mmdet)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of test vectors and real data, which the repository does not hold."""
    path = Path(os.environ.get("MMVISREASON_SHARED", ROOT.parent / "shared")).resolve()
    if not path.is_dir():
        pytest.skip(f"no vectors or real data at {path}: set MMVISREASON_SHARED")
    return path
