"""Apply or refuse the keys that MMEngine would accept and never read, and name what was meant."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from mmvisreason.config.loading import OPTIONS, Layer, Settings, read_settings
from mmvisreason.config.nodes import class_of, flatten, lookup, walk
from mmvisreason.errors import InputError
from mmvisreason.problems import fault
from mmvisreason.text import nearest

RUN_KEYS = frozenset(inspect.signature(Runner).parameters) - {"cfg"} | {
    *("activation_checkpointing", "compile", "custom_imports", "efficient_conv_bn_eval"),
    *("find_unused_parameters", "model_wrapper_cfg", "runner_type", "sync_bn"),
    *("tta_model", "tta_pipeline"),
    *("data_root", "knowledge_graph", "metainfo", "pretrained_help", "swap_sides"),  # Our own.
    *("compile_static", "configured_pipeline", "started_from"),  # A plan leaves these behind.
}
FLAGS = {
    "train_cfg.max_epochs": "--epochs",
    "train_dataloader.batch_size": "--batch-size",
    "optim_wrapper.optimizer.lr": "--lr",
}
_OTHER_NAMES = {  # What mmdet 2, other tools and the usual variables call a key.
    name: key
    for key, names in {
        "train_cfg.max_epochs": "epochs num_epochs total_epochs runner",
        "optim_wrapper.optimizer.lr": "base_lr learning_rate",
        "train_dataloader.num_workers": "num_workers workers",
        "param_scheduler": "lr_config",
        "default_hooks.checkpoint": "checkpoint_config",
        "metainfo.classes": "classes class_names",
        "randomness.seed": "seed",
        "resume": "resume_from",
        "train_dataloader.dataset.pipeline": "train_pipeline box_pipeline mask_pipeline",
        "val_dataloader.dataset.pipeline": "val_pipeline test_pipeline",
        "--image-size": "image_size img_size img_scale imgsz",
    }.items()
    for name in names.split()
}
_FREE_FORM = {  # No constructor checks these dictionaries. They may gain these keys.
    "auto_scale_lr": "enable base_batch_size base_accumulation",
    "env_cfg": "cudnn_benchmark mp_cfg dist_cfg resource_limit",
    "metainfo": "classes palette",
    "filter_cfg": "filter_empty_gt min_size",
    "paramwise_cfg": "custom_keys bias_lr_mult bias_decay_mult norm_decay_mult flat_decay_mult "
    "dwconv_decay_mult dcn_offset_lr_mult bypass_duplicate layer_decay_rate decay_rate",
    "model": "augments debug mask_format mask_size mask_thr_binary soft_mask_target neg_pos_ub "
    "add_gt_as_proposals",  # That is, in model.train_cfg and model.test_cfg.
}
_WRONG_SETTING = (AssertionError, AttributeError, ImportError, LookupError, TypeError, ValueError)


def _keys(config: Any) -> set[str]:
    return {f"{path}.{key}".lstrip(".") for path, node in walk(config) for key in node}


def _probable(key: str, known: Iterable[str], likeness: float) -> str | None:
    """Return the known key of the most similar name: of several, the nearest or the first."""
    parent, _, name = key.rpartition(".")
    order = sorted(known, key=lambda k: (not k.startswith(parent or "train"), k.count("."), k))
    places = {known.rpartition(".")[2]: known for known in reversed(order) if known != key}
    places |= {} if parent else _OTHER_NAMES
    beside = [own for own, place in places.items() if parent and place == f"{parent}.{own}"]
    guesses = (name, nearest(name, beside, likeness), nearest(name, places, likeness))
    return next((places[guess] for guess in guesses if guess in places), None)


def _refuse(layer: Layer, key: str, meant: str | None) -> None:
    """Name the setting in full, as in ``optimizer.lr`` for the key ``optimizer``."""
    inside = [own for own in layer.written if own.startswith(f"{key}.")]
    rest = inside[0].removeprefix(key) if len(inside) == 1 else ""
    flag = f", or `{FLAGS[meant + rest]}`" if meant and meant + rest in FLAGS else ""
    guess = f"Did you mean `{meant}{rest}`{flag}? " if meant else ""
    fault(layer.source, f"`{key}{rest}` would have no effect", f"{guess}Correct it, or remove it")


def _apply_pipeline(settings: Settings, layer: Layer, name: str) -> bool:
    """Put a redefined variable where a base had used it as a pipeline. Tell whether one had."""
    old = flatten(layer.before.get(name) or "nothing")
    places = [key for key in _keys(layer.before) if "." in key and key.endswith("pipeline")]
    places = [key for key in places if flatten(lookup(layer.before, key)) == old]
    for key in [key for key in places if flatten(lookup(settings.cfg, key)) == old]:
        settings.cfg.merge_from_dict({key: deepcopy(layer.after[name])})
        layer.written.add(key)
    return bool(places)


def _settle_variable(settings: Settings, at: int, name: str) -> None:
    """Handle a top-level name that no run reads, and that layer ``at`` has set."""
    layers, layer = settings.layers, settings.layers[at]
    value, inherited = flatten(layer.after[name]), name in layer.before
    is_helper = any(name in later.reads for later in layers[at:])
    if is_helper or value == flatten(layer.before.get(name)):
        return
    if _apply_pipeline(settings, layer, name):
        return
    invented = layer.source == OPTIONS and not inherited
    too_late = inherited and any(name in earlier.reads for earlier in layers[:at])
    if layer.before:
        known = {key for key in _keys(layer.before) if key.partition(".")[0] in RUN_KEYS}
        meant = _probable(name, known | RUN_KEYS, 0.6 if invented else 0.85)
    else:  # A dumped config has the stale variables of all its bases. Look only for slips.
        meant = nearest(name, RUN_KEYS - layer.after.keys() - {"tta_pipeline", name.lower()}, 0.88)
    agrees = meant and flatten(lookup(layer.after, meant)) == value
    if (meant or invented or too_late) and not agrees:
        _refuse(layer, name, meant)


def _check_free_form(layer: Layer) -> None:
    """Refuse a new key that is typed as an option, or that resembles another."""
    known = _keys(layer.before)
    new_model = any(key.startswith("model.") and key.endswith(".type") for key in layer.written)
    for key in sorted(_keys(layer.after) - known):
        parent, _, name = key.rpartition(".")
        kind = parent.rpartition(".")[2]
        if parent.startswith(("model.train_cfg", "model.test_cfg")):
            free = kind == "sampler" or not lookup(layer.after, f"{parent}.type")
            kind = "model" if free and parent in known and not new_model else ""
        allowed = _FREE_FORM.get(kind, "").split() if parent != "model" else []
        if allowed and name not in (*allowed, "_scope_", "_delete_"):
            section = ".".join(parent.split(".")[:2])
            others = [k for k in known if k.startswith(section)]
            meant = _probable(key, [*others, *(f"{parent}.{own}" for own in allowed)], 0.75)
            if meant or layer.source == OPTIONS:
                _refuse(layer, key, meant)


def checked_settings(config: str | Path | Config, options: Mapping[str, Any] | None) -> Settings:
    """Read a config and its options, and see that every key in them has an effect."""

    def settle(settings: Settings, first: int) -> Settings:
        # MMEngine reads a top-level preprocessor only for a model that has none.
        read = RUN_KEYS - {"data_preprocessor"}.intersection(settings.cfg.get("model") or ())
        for at, layer in list(enumerate(settings.layers))[first:]:
            if not layer.upstream:
                _check_free_form(layer)
                for name in sorted(filter(layer.writes, layer.after.keys() - read)):
                    _settle_variable(settings, at, name)
        return settings

    return settle(settle(read_settings(config), 0).with_options(options), -1)


def _misspelt_argument(cfg: Config, error: TypeError) -> str:
    """Guess what the key that a constructor has refused was meant to be."""
    for path, node in walk(cfg.to_dict()):
        for key in [key for key in node if repr(key) in str(error)]:
            kinds: Any = class_of(node).__mro__ if path.startswith("model") else ()
            taken = [name for kind in kinds for name in inspect.signature(kind.__init__).parameters]
            if near := nearest(key, {*node, *taken} - {key}):
                return f"Did you mean `{path}.{near}`? "
    return ""


@contextmanager
def blaming(cfg: Config) -> Iterator[None]:
    """Report a failure to build from ``cfg`` as its fault, since constructors check its keys."""
    try:
        yield
    except _WRONG_SETTING as error:
        detail = " ".join(f"{type(error).__name__}: {error}".split()).partition(" Please check")[0]
        guess = _misspelt_argument(cfg, error) if isinstance(error, TypeError) else ""
        fix = f"{guess}Correct {cfg.filename or 'the config'}."
        raise InputError(f"{detail.rstrip('.')}. {fix}") from error
