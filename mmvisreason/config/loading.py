"""Read a config as layers: its bases, the file itself, edits from Python, and `--cfg-options`."""

import ast
import traceback
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine import Config

from mmvisreason.catalog import CONFIG_DIR, find_config
from mmvisreason.config.nodes import flatten, lookup
from mmvisreason.errors import InputError
from mmvisreason.upstream.config_files import recording_files

OPTIONS = "--cfg-options"


@dataclass
class Layer:
    """One source of settings: what it assigns itself, and the config before and after it."""

    source: str
    before: dict
    own: Mapping[str, Any]
    after: dict

    @cached_property
    def written(self) -> set[str]:
        """The dotted keys that it sets, even to the value that they had."""
        changed = flatten(self.before).items() ^ flatten(self.after).items()
        return {*flatten(dict(self.own)), *(key for key, _ in changed)}

    @cached_property
    def reads(self) -> set[str | None]:
        """The variables that its code uses."""
        code = ast.parse(Path(self.source).read_bytes() if self.source.endswith(".py") else "")
        loads = [n for n in ast.walk(code) if isinstance(getattr(n, "ctx", None), ast.Load)]
        return {getattr(node, "id", getattr(node, "attr", None)) for node in loads}

    @property
    def upstream(self) -> bool:
        """Whether it comes in a wheel, such as mmdet's."""
        return Path(self.source).is_file() and ".mim" in Path(self.source).resolve().parts

    @property
    def shipped(self) -> bool:
        """Whether it does, or is one of our own configs."""
        file = Path(self.source)
        return self.upstream or (file.is_file() and file.resolve().is_relative_to(CONFIG_DIR))

    def writes(self, key: str) -> bool:
        """Tell whether it sets ``key``, or anything inside it."""
        return any(f"{own}.".startswith(f"{key}.") for own in self.written)


@dataclass(frozen=True)
class Settings:
    """A private copy of a config, and the layers that it came from, first to last."""

    cfg: Config
    layers: list[Layer]

    def rank(self, key: str) -> int:
        """Return the place of the last layer that sets ``key``, or 0 if none does."""
        return max((at for at, layer in enumerate(self.layers) if layer.writes(key)), default=0)

    def writer(self, key: str) -> Layer:
        """Return that layer."""
        return self.layers[self.rank(key)]

    def follows(self, key: str, leader: str) -> bool:
        """Tell whether ``leader`` has been set since, and no user had set ``key`` apart from it."""
        layer = self.writer(key)
        alike = flatten(lookup(layer.after, key)) == flatten(lookup(layer.after, leader))
        return self.rank(leader) > self.rank(key) and (layer.shipped or alike)

    def with_options(self, options: Mapping[str, Any] | None) -> "Settings":
        """Set dotted keys in the config, as one more layer."""
        before = self.cfg.to_dict()
        try:
            self.cfg.merge_from_dict(dict(options or {}))
        except (KeyError, TypeError, IndexError) as error:
            raise InputError(f"{OPTIONS} does not fit the config. Correct it: {error}") from error
        if not isinstance(self.cfg.get("model"), dict):
            raise InputError(f"{self.cfg.filename} defines no `model`. Name a complete config.")
        last = Layer(OPTIONS, before, options or {}, self.cfg.to_dict())
        return Settings(self.cfg, [*self.layers, last])


def read_settings(config: str | Path | Config) -> Settings:
    """Read a file or a shipped name. A ``Config`` is compared with the file that it came from."""
    if isinstance(config, Config):
        file, own = Path(config.filename or ""), config.to_dict()
        from_file = file.suffix in (".py", ".yml", ".yaml", ".json") and file.is_file()
        layers = read_settings(file).layers if from_file else []
        edits = Layer("The config", layers[-1].after if layers else {}, {}, own)
        return Settings(Config(own, config.text or " ", config.filename), [*layers, edits])
    path = find_config(config)
    try:
        with recording_files() as files:
            own = Config.fromfile(path).to_dict()
    except Exception as error:  # A config is the user's own program.
        detail = "".join(traceback.format_exception_only(error)).strip()
        raise InputError(f"{path} does not load. Correct it, or its `_base_`:\n{detail}") from error
    layers = [Layer(*file) for file in files or [(str(path), {}, own, own)]]
    return Settings(Config(own, filename=str(path)), layers)


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """Return a private copy of a config, with dotted ``options`` set and nothing planned."""
    is_read = isinstance(config, Config)
    settings = Settings(deepcopy(config), []) if is_read else read_settings(config)
    return settings.with_options(options).cfg
