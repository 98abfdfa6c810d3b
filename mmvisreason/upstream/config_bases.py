"""``_base_ = 'mmdet::…'`` needs ``pkg_resources``, which setuptools has removed.

MMEngine also knows only a fixed list of packages, without ``mmvisreason::``.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

_USERS = (
    "mmengine.utils.package_utils",
    "mmengine.utils",
    "mmengine.config.config",
    "mmengine.hub.hub",
    "mmengine",
)


def is_installed(package: str) -> bool:
    """Tell whether ``package`` can be imported."""
    spec = importlib.util.find_spec(package)
    return spec is not None and spec.origin is not None


def get_installed_path(package: str) -> str:
    """Return the folder of ``package``, without importing it."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed")
    return str(Path(spec.origin).parent)


def repair(mmengine: ModuleType) -> None:
    """Edit ``mmengine`` and those of its modules that hold the two functions by name."""
    for module in filter(None, map(sys.modules.get, _USERS)):
        for function in (is_installed, get_installed_path):
            if hasattr(module, function.__name__):
                setattr(module, function.__name__, function)

    stock = mmengine.Config._get_cfg_path

    def get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        package, _, relative = cfg_path.partition("::")
        if package != "mmvisreason":
            return stock(cfg_path, filename)
        # No scope is stamped: our configs prefix our types and leave the rest to `default_scope`.
        return str(Path(get_installed_path(package), ".mim", "configs", relative)), None

    mmengine.Config._get_cfg_path = staticmethod(get_cfg_path)
