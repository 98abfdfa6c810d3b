"""Decide which weights a run starts from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mmengine import Config

from mmvisreason.config.loading import Settings
from mmvisreason.config.nodes import lookup, type_name, walk
from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.errors import InputError
from mmvisreason.launch.group import on_main
from mmvisreason.plan.draft import Draft, TrainFlags
from mmvisreason.weights import Checkpoint, address, fetch, pretrained_source, read_checkpoint

_RANDOM = "random weights"  # Checkpoints store these words as `started_from`.
_FREEZING = ("frozen_stages", "norm_eval", "warm_start", "norm_cfg.requires_grad")


@dataclass(frozen=True)
class Start:
    """The first weights.

    Attributes:
        origin: What the run began with, in words.
        checkpoint: The file of a whole model, if there is one.
        from_scratch: Whether it began with random weights, though it may be resuming now.
    """

    kind: Literal["scratch", "backbone", "model", "resume"]
    origin: str
    checkpoint: Checkpoint | None = None
    from_scratch: bool = False


def _drop_pretrained(cfg: Config, *, only_remote: bool = False) -> None:
    for _, node in walk(cfg.model):
        source = pretrained_source(node.get("init_cfg"))
        if source is not None and ("://" in source or not only_remote):
            node["init_cfg"] = None


def _resume(cfg: Config, checkpoint: Checkpoint) -> Start:
    """Continue a run, with the same parts frozen as before."""
    meta = checkpoint.meta
    if not ((checkpoint.optimizer or "interim" in meta) and {"epoch", "iter"} <= meta.keys()):
        raise InputError(
            f"{checkpoint.source} holds no training state to resume. To fine-tune from it, "
            f"pass `--cfg-options load_from={checkpoint.source}`."
        )
    _drop_pretrained(cfg)
    before, backbone = lookup(meta, "resolved_config.model.backbone"), cfg.model.get("backbone")
    for key in _FREEZING if before and before.get("type") == lookup(backbone, "type") else ():
        if (value := lookup(before, key)) is not None and (
            "." not in key or "norm_cfg" in backbone
        ):
            cfg.merge_from_dict({f"model.backbone.{key}": value})
    cfg.load_from, cfg.resume = None, True
    cfg.randomness = {**cfg.get("randomness", {}), "seed": meta.get("seed")}
    origin = meta.get("started_from", checkpoint.source)
    return Start("resume", origin, checkpoint, origin == _RANDOM)


def _begin(settings: Settings, pretrained: str | None, *, download: bool) -> Start:
    """Start from ``load_from``, or a pretrained backbone, or from scratch with nothing frozen.

    Without ``download``, remote weights are left out of the config.
    """
    cfg = settings.cfg
    backbone: Any = cfg.model.get("backbone") or {}
    cfg.resume = False
    whole = cfg.get("load_from") or pretrained_source(cfg.model.get("init_cfg"))
    source = whole or pretrained or pretrained_source(backbone.get("init_cfg"))
    if pretrained and whole:
        raise InputError("`--pretrained` and `load_from` both give weights. Keep one of them.")
    if pretrained and not backbone:
        raise InputError(f"`--pretrained` is for a backbone, and {cfg.filename} has none.")
    at_hand = source and (download or not address(source))
    if whole:
        _drop_pretrained(cfg)
        cfg.load_from = whole
        # Rank 0 reads, since other nodes need not see the same folder.
        checkpoint = on_main(lambda: read_checkpoint(whole)) if at_hand else None
        return Start("model", f"the model in {whole}", checkpoint)

    if source and source.lower() != "none":
        # Fetched now: a backbone decides what to freeze as it is built, by what the file holds.
        path = fetch(source) if at_hand else source
        if pretrained or not isinstance(backbone.init_cfg, dict):
            backbone.init_cfg = dict(type="Pretrained")
            backbone.pop("warm_start", None)  # A dumped config has it, for its own file.
        backbone.init_cfg["checkpoint"] = source if source.startswith("hf://timm/") else str(path)
        if not download:
            _drop_pretrained(cfg, only_remote=True)
        return Start("backbone", f"the backbone in {source}")

    _drop_pretrained(cfg)
    # mmdet's own recipes for training from scratch inherit a `norm_eval` that does nothing.
    fixes_norms = backbone.get("norm_eval") and not settings.writer("model.backbone").upstream
    if not source and (backbone.get("frozen_stages", -1) >= 0 or fixes_norms):
        ways = cfg.get("pretrained_help", "Pass `--pretrained FILE`, or `--pretrained none`.")
        raise InputError(f"{cfg.filename} freezes its backbone, but names no weights. {ways}")
    for key, value in dict(frozen_stages=-1, norm_eval=False).items():
        if key in backbone or type_name(backbone) == "ResNet":  # mmdet's has norm_eval on.
            backbone[key] = value
    if backbone.get("norm_cfg"):
        backbone.norm_cfg.requires_grad = True
    return Start("scratch", _RANDOM, from_scratch=True)


def checkpoint_to_resume(draft: Draft) -> Checkpoint | None:
    """Read the checkpoint that training continues from, if any. Rank 0 decides, and reads."""
    if not isinstance(draft.flags, TrainFlags):
        return None
    wish, folder = draft.flags.resume or draft.cfg.get("resume"), WorkDir(Path(draft.cfg.work_dir))
    path = on_main(lambda: folder.to_resume("auto" if wish is True else wish))
    return on_main(lambda: read_checkpoint(path)) if path else None


def plan_start(
    draft: Draft, trained: Checkpoint | None, resumed: Checkpoint | None, training: bool
) -> Start:
    """Choose the first weights. A ``trained`` model is taken as it is."""
    if resumed:
        start = _resume(draft.cfg, resumed)
    elif training:
        start = _begin(draft.settings, draft.flags.pretrained, download=not draft.checking)
    else:
        _drop_pretrained(draft.cfg)
        start = Start("model", trained.source, trained) if trained else Start("scratch", _RANDOM)
    draft.cfg.started_from = start.origin
    draft.lines["First weights"] = start.origin + (
        f"; resuming {resumed.source}" if resumed else ""
    )
    return start
