"""Put a file's tensors into a network: all that it needs, or an error."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from mmengine.logging import print_log
from torch import Tensor, nn

from mmvisreason.errors import InputError
from mmvisreason.text import some
from mmvisreason.weights.reader import Checkpoint, read_checkpoint

State = dict[str, Tensor]

_COUNTER = "num_batches_tracked"  # Old files lack it, and no output depends on it.
_BARE_HEAD = re.compile(r"^(fc|classifier\.1)\.")
_ADDITIONS = {"mask_head", "reasoning"}  # Parts that a plain detector lacks.


def pretrained_source(init_cfg: Any) -> str | None:
    """Return the checkpoint that an MMEngine ``init_cfg`` names, if any."""
    for entry in init_cfg if isinstance(init_cfg, list | tuple) else [init_cfg or {}]:
        # Backbones that load by themselves, such as PVT, are given no type.
        if entry.get("type", "Pretrained") == "Pretrained" and "checkpoint" in entry:
            return str(entry["checkpoint"])
    return None


def _under(prefix: str, state: Mapping[str, Tensor]) -> State:
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}


def load_state(
    module: nn.Module, state: Mapping[str, Tensor], source: str, fresh: Collection[str] = ()
) -> None:
    """Copy ``state`` into ``module``, or raise if a needed tensor is absent or of another shape.

    Keys in ``fresh`` keep their initial values. Spare tensors are an error where they lie inside
    one of the module's parts, since a deeper network's file holds all that a shallower one needs.
    """
    own = module.state_dict()
    needed = [key for key in own if not key.endswith(_COUNTER) and key not in fresh]
    missing = [key for key in needed if key not in state]
    reshaped = [
        f"{key} is {tuple(state[key].shape)}, not {tuple(own[key].shape)}"
        for key in needed
        if key in state and state[key].shape != own[key].shape
    ]
    parts = {key.partition(".")[0] for key in own}
    spare = [key for key in state if key not in own and key.partition(".")[0] in parts]
    broken = [key for key in needed if key in state and not state[key].isfinite().all()]
    found = f"{len(needed) - len(missing) - len(reshaped)} of {len(needed)} tensors"
    name = type(module).__name__
    faults = [
        f"{label}: {', '.join(keys[:3])}{', …' * (len(keys) > 3)}"
        for label, keys in [
            ("Missing", missing),
            ("Other shapes", reshaped),
            ("Only in the file", spare),
            ("Not finite", broken),
        ]
        if keys
    ]
    if faults:
        raise InputError(
            f"{source} does not fit {name}: found {found}. {'. '.join(faults)}. "
            "Use the config that the file was trained with, or another file."
        )
    module.load_state_dict(
        {key: state[key] for key in own if key in state and key not in fresh}, False
    )
    print_log(f"{name}: loaded {found} from {source}", "current")


def backbone_state(checkpoint: Checkpoint, names: Collection[str]) -> State:
    """Return the tensors under the prefix, such as ``backbone.``, that holds most of ``names``."""
    votes: dict[str, int] = {}
    for key in checkpoint.state:
        for start in [0, *(dot.end() for dot in re.finditer(r"\.", key))]:
            if key[start:] in names:
                votes[key[:start]] = votes.get(key[:start], 0) + 1
                break
    most = max(votes.values(), default=0)
    best = [prefix for prefix, count in votes.items() if count == most] or [""]
    if len(best) > 1 and most > len(names) / 2:
        raise InputError(
            f"{checkpoint.source} holds several networks, under {some(best)}. "
            "Save the one that you want to a file of its own."
        )
    return _under(best[0], checkpoint.state)


def load_backbone(backbone: nn.Module, checkpoint: Checkpoint) -> None:
    """Load a backbone from its own file, a classifier's or a detector's."""
    state = backbone_state(checkpoint, backbone.state_dict())
    load_state(backbone, state, checkpoint.source)


def init_pretrained(backbone: Any) -> bool:
    """Load the file in a backbone's ``init_cfg``, by its own ``load_pretrained`` if it has one.

    Returns whether there was a file.
    """
    if source := pretrained_source(backbone.init_cfg):
        load = getattr(backbone, "load_pretrained", partial(load_backbone, backbone))
        load(read_checkpoint(source))
    return bool(source)


def _from_bare_classifier(state: State) -> State:
    """Give a classifier that is one flat module the keys of mmpretrain's ``ImageClassifier``."""
    renamed = {}
    for key, value in state.items():
        key, is_head = _BARE_HEAD.subn("head.fc.", key.removeprefix("network."))
        renamed[key if is_head else f"backbone.{key}"] = value
    return renamed


def _check_class_count(own: State, state: State, source: str) -> None:
    """Explain the one misfit that a classifier's file without class names cannot show by name."""
    key = "head.fc.bias"
    if key in own and key in state and len(own[key]) != len(state[key]):
        raise InputError(
            f"{source} has {len(state[key])} classes and does not name them, but the data or the "
            f"config has {len(own[key])}. List all its classes in label order, as "
            "`metainfo = dict(classes=[...])`."
        )


def _without(state: State, parts: Collection[str]) -> State:
    return {key: value for key, value in state.items() if set(key.split(".")).isdisjoint(parts)}


def load_model(
    model: nn.Module, checkpoint: Checkpoint, *, per_class: Collection[str] | None = None
) -> None:
    """Load a whole model.

    Args:
        per_class: For fine-tuning: the keys that may have another shape in the file. They, and
            any mask branch or reasoning that the file lacks, keep their initial values.
    """
    if str(checkpoint.meta.get("mmdet_version", "")).startswith(("0.", "1.")):
        raise InputError(
            f"{checkpoint.source} is from mmdet 1, whose heads follow other box and class "
            "conventions. Train from its backbone with `--pretrained`."
        )
    state, own = checkpoint.state, model.state_dict()
    if _under("backbone.", own) and not _under("backbone.", state):
        state = _from_bare_classifier(state)
    absent = _ADDITIONS - {name for key in own for name in key.split(".")}
    fresh: list[str] = []
    if per_class is None:
        state = _without(state, absent & {"mask_head"})  # Boxes do not depend on the mask branch.
        if not checkpoint.classes:
            _check_class_count(own, state, checkpoint.source)
    else:
        state, plain = _without(state, absent), _without(own, _ADDITIONS)
        fresh += [key for key in own if key not in plain and key not in state]
        fresh += [key for key in per_class if key in state and state[key].shape != own[key].shape]
    load_state(model, state, checkpoint.source, fresh)
    if fresh:
        print_log(f"{len(fresh)} tensors start untrained: {some(fresh, 3)}", "current")
