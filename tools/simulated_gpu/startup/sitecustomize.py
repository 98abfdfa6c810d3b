"""Python imports this as it starts, since ``settings.environment`` puts this folder on its path."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from tools.simulated_gpu.settings import is_simulated

# Once a key has been imported, these functions of ours are called.
_PARTS = {
    "torch": ["libraries:install", "graphs:install", "ranks:install", "card:install"],
    "torchvision": ["libraries:install_torchvision"],
    "triton": ["triton_kernels:install"],
    "torch._inductor.compile_fx": ["compiler:install"],
}


class Installer:
    """Adapts each library as it is imported, so that a process loads only those that it uses."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in _PARTS else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            execute(module)
            for part in _PARTS[name]:
                resolve_name(f"tools.simulated_gpu.{part}")()

        spec.loader.exec_module = execute_and_install
        return spec


if is_simulated():
    import_module("tools.simulated_gpu.runtime")
    sys.meta_path.insert(0, Installer())
