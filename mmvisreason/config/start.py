"""Decide which weights a run starts from."""

from mmengine import Config

from mmvisreason.config.loading import type_name, walk
from mmvisreason.errors import InputError
from mmvisreason.weights import Checkpoint, fetch, pretrained_source

_FREEZING = ("frozen_stages", "norm_eval", "warm_start")


def drop_pretrained(cfg: Config) -> None:
    """Download and load nothing for the parts, because the whole model is about to be loaded."""
    for _, node in walk(cfg.model):
        if pretrained_source(node.get("init_cfg")):
            node["init_cfg"] = None


def whole_model_source(cfg: Config) -> str | None:
    """Return the file that a new run takes all its weights from, if there is one."""
    return cfg.get("load_from") or pretrained_source(cfg.model.get("init_cfg"))


def start_from_run(cfg: Config, checkpoint: Checkpoint) -> list[str]:
    """Resume, with the same parts frozen as before."""
    if not (checkpoint.optimizer or "interim" in checkpoint.meta) or "iter" not in checkpoint.meta:
        raise InputError(
            f"{checkpoint.source} holds no training state to resume. To fine-tune from it, "
            f"pass `--cfg-options load_from={checkpoint.source}`."
        )
    drop_pretrained(cfg)
    cfg.load_from, cfg.resume = None, True
    before = checkpoint.meta.get("resolved_config", {}).get("model", {}).get("backbone", {})
    if before.get("type") == cfg.model.backbone.type:
        cfg.model.backbone.update({key: before[key] for key in _FREEZING if key in before})
        if "requires_grad" in (before.get("norm_cfg") or {}) and cfg.model.backbone.get("norm_cfg"):
            cfg.model.backbone.norm_cfg.requires_grad = before["norm_cfg"]["requires_grad"]
    cfg.randomness = {**cfg.get("randomness", {}), "seed": checkpoint.meta.get("seed")}
    cfg.started_from = checkpoint.meta.get("started_from", checkpoint.source)
    return [f"Resuming from {checkpoint.source}; the run started from {cfg.started_from}."]


def start_fresh(cfg: Config, pretrained: str | None) -> list[str]:
    """Start from ``load_from``, or a pretrained backbone, or from scratch with nothing frozen."""
    backbone, cfg.resume = cfg.model.backbone, False
    if whole := whole_model_source(cfg):
        if pretrained:
            raise InputError("`--pretrained` and `load_from` both give weights. Keep one of them.")
        drop_pretrained(cfg)
        cfg.load_from, cfg.started_from = whole, f"the model in {whole}"
        return [f"Starting from {cfg.started_from}."]

    source = pretrained or pretrained_source(backbone.get("init_cfg"))
    if source and source.lower() != "none":
        # Fetched now: a backbone decides what to freeze as it is built, by what the file holds.
        path = fetch(source)
        if pretrained or not isinstance(backbone.init_cfg, dict):
            backbone.init_cfg = dict(type="Pretrained")
            backbone.pop("warm_start", None)  # A dumped config has it, for its own file.
        backbone.init_cfg["checkpoint"] = source if source.startswith("hf://timm/") else str(path)
        cfg.started_from = f"the backbone in {source}"
        return [f"Starting from {cfg.started_from}."]

    drop_pretrained(cfg)
    freezes = backbone.get("frozen_stages", -1) >= 0 or backbone.get("norm_eval")
    if freezes and not source:
        ways = cfg.get("pretrained_help", "Pass `--pretrained FILE`, or `--pretrained none`.")
        raise InputError(f"{cfg.filename} freezes its backbone, but names no weights. {ways}")
    if freezes or type_name(backbone) == "ResNet":  # mmdet's has norm_eval on by default.
        backbone.update(frozen_stages=-1, norm_eval=False)
    if backbone.get("norm_cfg"):
        backbone.norm_cfg.requires_grad = True
    cfg.started_from = "random weights"
    return ["Starting from random weights, with no stage and no norm frozen."]
