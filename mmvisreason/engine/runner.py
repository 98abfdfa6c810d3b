"""MMEngine's runner, with one code path for CPUs and GPUs and with checkpoints that load whole."""

import inspect
import itertools
import logging
from collections.abc import Collection
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine import runner as stock
from mmengine.dist import is_distributed
from mmengine.model import (
    BaseModule,
    MMDistributedDataParallel,
    convert_sync_batchnorm,
    revert_sync_batchnorm,
)
from torch import nn

from mmvisreason import __version__
from mmvisreason.engine.assigning import assign_in_chunks
from mmvisreason.engine.losses import LossHook
from mmvisreason.engine.precision import keep_coordinates_exact
from mmvisreason.engine.resuming import continue_run
from mmvisreason.engine.shared_memory import check_shared_memory
from mmvisreason.models.declarations import class_tensors
from mmvisreason.weights import (
    Checkpoint,
    load_backbone,
    load_model,
    pretrained_source,
    read_checkpoint,
)

_MAX_COMPILED_SHAPES = 64
_runs = itertools.count(1)


class Runner(stock.Runner):
    """Runs a config that ``mmvisreason.config`` has prepared, inside ``launch.group.joined``.

    Attributes:
        checkpoint: The weights to start from or to test, if any. With the config's ``resume``,
            training continues the run that they come from.
        metrics: The latest scores.
    """

    checkpoint: Checkpoint | None = None

    @classmethod
    def from_cfg(cls, cfg: Config, unused: Collection[str] = ()) -> "Runner":
        """Build all of ``cfg`` but its ``unused`` keys, which stay in ``runner.cfg``."""
        keys = inspect.signature(cls).parameters.keys() & cfg.keys() - set(unused)
        options = deepcopy({key: cfg[key] for key in keys})
        if "optim_wrapper" not in options:
            options.update(param_scheduler=None, resume=False)
        options["launcher"] = "pytorch" if is_distributed() else "none"
        hooks = options.setdefault("default_hooks", {})
        hooks["runtime_info"] = None
        if (hooks.setdefault("logger", dict(type="LoggerHook")) or {}).get("type") == "LoggerHook":
            hooks["logger"]["type"] = "mmvisreason.ProgressHook"
        # Runs share loggers by name, and two in one process can start in the same second.
        options.setdefault("experiment_name", f"{Path(cfg.filename or 'run').stem}_{next(_runs)}")
        # MMEngine copies the config into the log folder, and formatting it takes a second.
        runner = cls(
            **options, cfg=Config(cfg.to_dict(), filename=cfg.filename, format_python_code=False)
        )
        runner.register_hook(LossHook())
        runner.metrics = {}
        for handler in runner.logger.handlers:
            handler.removeFilter(_is_warning)
        return runner

    @property
    def network(self) -> Any:
        """The model, without a wrapper for DDP or test-time augmentation."""
        return getattr(self.model, "module", self.model)

    @property
    def device(self) -> torch.device:
        """This rank's device."""
        on_gpu = torch.cuda.is_available()
        return torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        """Keep the list of hooks to the log file."""
        logger = super().build_logger(*args, **kwargs)
        logger.handlers[0].addFilter(_is_warning)
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Add TensorBoard where it is installed, in one folder for all of a run's resumptions."""
        if self._train_loop is None or not find_spec("tensorboard"):
            return super().build_visualizer(visualizer)
        visualizer = dict(visualizer or dict(type="Visualizer"))
        backends = list(visualizer.get("vis_backends") or [dict(type="LocalVisBackend")])
        if not any("Tensorboard" in str(backend["type"]) for backend in backends):
            folder = str(Path(self.work_dir, "tensorboard"))
            backends.append(dict(type="TensorboardVisBackend", save_dir=folder))
        return super().build_visualizer(visualizer | dict(vis_backends=backends))

    def _log_env(self, env_cfg: dict) -> None:
        """Be brief. MMEngine's report runs the compiler, which users need not have."""
        gpu = f", {torch.cuda.get_device_name()}" if self.device.type == "cuda" else ""
        self.logger.info(
            f"mmvisreason {__version__}, torch {torch.__version__}{gpu}, seed {self.seed}"
        )

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> nn.Module:
        """Move the model to its device, channels-last, and wrap it for training on many ranks."""
        backbone_cfg = self.cfg.model.get("backbone", {})
        if hasattr(getattr(model, "backbone", None), "warm_start"):
            backbone_cfg["warm_start"] = model.backbone.warm_start  # For a resumed run.
        if not (self.distributed and self.device.type == "cuda"):
            model = revert_sync_batchnorm(model)
        elif self.cfg.get("sync_bn"):
            model = convert_sync_batchnorm(model, self.cfg.sync_bn)
        model = model.to(self.device).to(memory_format=torch.channels_last)
        keep_coordinates_exact(model)
        assign_in_chunks(model)
        if self.cfg.get("compile_static") and self._train_loop is not None:
            self._compile(model)
        if not self.distributed or self._train_loop is None:
            return model
        options = {k: v for k, v in (model_wrapper_cfg or {}).items() if k != "type"}
        options.setdefault("find_unused_parameters", self.cfg.get("find_unused_parameters", False))
        options.setdefault("broadcast_buffers", False)
        options.setdefault("gradient_as_bucket_view", True)
        device_ids = [self.device.index] if self.device.type == "cuda" else None
        return MMDistributedDataParallel(module=model, device_ids=device_ids, **options)

    def _compile(self, model: Any) -> None:
        torch._dynamo.config.recompile_limit = _MAX_COMPILED_SHAPES
        # A CUDA graph's next replay would overwrite the gradients that are being accumulated.
        graphs = (
            self.device.type == "cuda" and self.optim_wrapper.get("accumulative_counts", 1) == 1
        )
        compile_static = getattr(model, "compile_static", model.backbone.compile)
        compile_static(dynamic=False, mode="reduce-overhead" if graphs else None)

    def _init_model_weights(self) -> None:
        """Where a stock backbone would load weights with only a warning, load them our way."""
        backbone: Any = self.network.backbone
        generic = getattr(type(backbone), "init_weights", None) is BaseModule.init_weights
        if generic and (source := pretrained_source(backbone.init_cfg)):
            load_backbone(backbone, read_checkpoint(source))
            backbone.is_init = True
        super()._init_model_weights()

    def load_or_resume(self) -> None:
        checkpoint, self.checkpoint = self.checkpoint, None
        if checkpoint is not None:
            self._load(checkpoint)
        for split in ("train", "val", "test"):
            if loop := getattr(self, f"_{split}_loop"):
                check_shared_memory(loop.dataloader, f"{split}_dataloader")
        if self._train_loop is not None:
            self._save_config()

    def _load(self, checkpoint: Checkpoint) -> None:
        fine_tuning = self._train_loop is not None and not self._resume
        per_class = class_tensors(self.network) if fine_tuning else None
        load_model(self.network, checkpoint, per_class=per_class)
        if fine_tuning and checkpoint.classes not in (None, list(self.cfg.metainfo.classes)):
            self.logger.info(
                "Its classes are not this run's, so the per-class layers must relearn."
            )
        # An EMA hook takes its average from here, and on resuming hands back the live weights.
        content = dict(meta=checkpoint.meta, state_dict=self.network.state_dict())
        if checkpoint.ema_state:
            content["ema_state_dict"] = checkpoint.ema_state
        self.call_hook("after_load_checkpoint", checkpoint=content)
        if self._resume:
            self.network.load_state_dict(content["state_dict"])
            continue_run(self, checkpoint)

    def dump_config(self) -> None:
        """Wait until the weights have loaded, so that a test or a false start replaces nothing."""

    def _save_config(self) -> None:
        """Write the resolved config, but not over its source or the one that began the run."""
        source = Path(self.cfg.filename or "config.py")
        target = Path(self.work_dir, source.name)
        keep = target.exists() and (self._resume or target.resolve() == source.resolve())
        if self.rank == 0 and not keep:
            self.cfg.dump(str(target))


def _is_warning(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING
