"""The shipped configs. Nothing heavy is imported here, so listing them is instant."""

from pathlib import Path

from mmvisreason.errors import InputError
from mmvisreason.text import nearest

CONFIG_DIR = (Path(__file__).parent / ".mim" / "configs").resolve()


def shipped_configs() -> dict[str, Path]:
    """Map each shipped config's name to its file."""
    return {path.stem: path for path in sorted(CONFIG_DIR.glob("[!_]*/[!_]*.py"))}


def find_config(name: str | Path) -> Path:
    """Resolve a path, or the name of a shipped config."""
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_configs()
    if str(name) in shipped:
        return shipped[str(name)]
    near = nearest(Path(name).stem, shipped)
    hint = f"Did you mean {near}? " if near else ""
    raise InputError(
        f"{name} is neither a file nor a shipped config. {hint}`mmvisreason list` shows them all."
    )
