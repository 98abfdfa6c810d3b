"""Import hooks that let a repair wait for its target."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import ModuleSpec
from types import ModuleType


class Watcher:
    """A ``sys.meta_path`` entry that attends the import of chosen modules."""

    def __init__(self) -> None:
        self._after: dict[str, Callable[[ModuleType], None]] = {}
        self._around: dict[str, Callable[[], AbstractContextManager]] = {}
        self._searching: set[str] = set()

    def after(self, name: str, repair: Callable[[ModuleType], None]) -> None:
        """Call ``repair(module)`` once ``name`` is loaded, which may be now."""
        if name in sys.modules:
            repair(sys.modules[name])
        else:
            self._after[name] = repair

    def around(self, name: str, context: Callable[[], AbstractContextManager]) -> None:
        """Load ``name`` inside ``context()``."""
        self._around[name] = context

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self._searching or not (name in self._after or name in self._around):
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            with self._around.get(name, nullcontext)():
                execute(module)
            if name in self._after:
                self._after.pop(name)(module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


class Fallback:
    """The last ``sys.meta_path`` entry: supplies ``name`` only where no other finder has it."""

    def __init__(self, name: str, substitute: str) -> None:
        self._name = name
        self._substitute = substitute

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self._name] = importlib.import_module(self._substitute)
