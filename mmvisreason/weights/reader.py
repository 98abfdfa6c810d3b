"""Find a weights file and read it, without running code from it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from mmengine.runner import checkpoint as zoo
from torch import Tensor

from mmvisreason.errors import InputError
from mmvisreason.upstream.unpickling import load_inert
from mmvisreason.weights.portable import read_safetensors

FORMAT_VERSION = 1


@dataclass
class Checkpoint:
    """A file's weights, on the CPU and without DDP's prefix, and what it says about them."""

    source: str
    state: dict[str, Tensor]
    meta: dict[str, Any] = field(default_factory=dict)
    optimizer: dict[str, Any] | None = None
    ema_state: dict[str, Tensor] | None = None  # What an EMA hook stores beside the weights.

    @property
    def classes(self) -> list[str] | None:
        """The class names in label order, as mmdet 2, mmdet 3 or we store them."""
        stored = self.meta.get("dataset_meta")
        for holder in (stored if isinstance(stored, dict) else {}, self.meta):
            names = holder.get("classes") or holder.get("CLASSES")
            if isinstance(names, list | tuple):
                return [str(name) for name in names]
        return None


def address(source: str | Path) -> str | None:
    """Return the ``hf://REPO`` or the URL that a source stands for, or None for a local path."""
    scheme, remote, name = str(source).partition("://")
    if not remote or scheme in ("hf", "http", "https"):
        return str(source) if remote else None
    if scheme == "torchvision":  # The hub has the same weights, as safetensors.
        return f"hf://timm/{name}.tv_in1k"
    zoos = {"open-mmlab": zoo.get_external_models, "mmcls": zoo.get_mmcls_models}
    url = zoos.get(scheme, dict)().get(zoo.get_deprecated_model_names().get(name, name))
    if url is None:
        raise InputError(
            f"Cannot fetch {source}. Name a file, a URL, hf://REPO, torchvision://NAME, or a name "
            "that MMEngine lists under open-mmlab:// or mmcls://."
        )
    return url


def _download(url: str) -> Path:
    if url.startswith("hf://"):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(url.removeprefix("hf://"), "model.safetensors"))
    digest = hashlib.sha256(url.encode()).hexdigest()[:16]
    path = Path(torch.hub.get_dir(), "checkpoints", f"{digest}-{Path(url).name}")
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path


def fetch(source: str | Path) -> Path:
    """Return the local file of a path, an ``hf://REPO`` or a URL, downloading it once."""
    if not (url := address(source)):
        path = Path(source).expanduser()
        if not path.is_file():
            raise InputError(f"There is no weights file at {source}. Check the path.")
        return path
    try:
        return _download(url)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot fetch {source}: {str(error).strip().splitlines()[0]} Check the name, or "
            "download the file elsewhere and pass its path, as in `--pretrained FILE`."
        ) from error


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Read safetensors, a bare state dict, or a training checkpoint of ours or another's."""
    path = fetch(source)
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        content: Any = read_safetensors(path) if is_safetensors else load_inert(path)
    except Exception as error:  # A damaged pickle can fail in almost any way.
        raise InputError(
            f"{source} is not a readable checkpoint: it is damaged, cut short, another kind of "
            "file, or a pickle that would run code. Fetch it again, or name another."
        ) from error
    content = content if isinstance(content, dict) else {}
    weights = next(
        (content[key] for key in ("state_dict", "model") if isinstance(content.get(key), dict)),
        content,
    )
    state = {
        str(key).removeprefix("module."): value
        for key, value in weights.items()
        if isinstance(value, Tensor)
    }
    if not state:
        raise InputError(f"{source} holds no state dict. Save `model.state_dict()` and pass that.")
    meta = content["meta"] if isinstance(content.get("meta"), dict) else {}
    if meta.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(
            f"{source} has format {meta['format_version']}, and this mmvisreason reads formats up "
            f"to {FORMAT_VERSION}. Upgrade mmvisreason."
        )
    extras = [content.get(key) for key in ("optimizer", "ema_state_dict")]
    return Checkpoint(
        str(source), state, meta, *(x if isinstance(x, dict) else None for x in extras)
    )
