import pytest

from tools.simulated_gpu.settings import is_simulated


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    from tests.gpu.families import write_data

    return write_data(tmp_path_factory.mktemp("data"))


def pytest_collection_modifyitems(items):
    """On the simulated GPU, leave out the cases whose `device` is the CPU: they run outside it."""

    def on_cpu(item):
        return hasattr(item, "callspec") and item.callspec.params.get("device", "cuda") != "cuda"

    items[:] = [item for item in items if not (is_simulated() and on_cpu(item))]
