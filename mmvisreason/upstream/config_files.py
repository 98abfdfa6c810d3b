"""MMEngine merges a config with its bases, and keeps no record of which file set what.

``recording_files`` watches it do so. It changes nothing that is loaded.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from mmengine import Config, ConfigDict


@contextmanager
def recording_files() -> Iterator[list[tuple[str, dict, dict, dict]]]:
    """Yield a list that gets each file's name, what it inherits, what it assigns, and the result.

    A base comes before the file that names it.
    """
    read, merge = Config._file2dict, Config._merge_a_into_b
    files: list[tuple[str, dict, dict, dict]] = []
    inherited: list[dict] = [{}]  # One for each file that is being read.
    assigned: list[dict] = [{}]

    def watch_merge(own: dict, *args: Any, **kwargs: Any) -> Any:
        result = merge(own, *args, **kwargs)
        assigned[0] = own  # It recurses, and a file's outermost call is its last to return.
        return result

    def watch_read(filename: str, *args: Any, **kwargs: Any) -> Any:
        inherited.append({})
        result = read(filename, *args, **kwargs)
        merged = ConfigDict(result[0]).to_dict()
        files.append((filename, inherited.pop(), assigned[0], merged))
        inherited[-1].update(merged)
        return result

    with mock.patch.multiple(Config, _file2dict=watch_read, _merge_a_into_b=watch_merge):
        yield files
