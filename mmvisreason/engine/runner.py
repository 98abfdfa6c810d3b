"""MMEngine's runner, with one code path for CPUs and GPUs and with checkpoints that load whole."""

import inspect
import itertools
import logging
from collections.abc import Collection, Mapping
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
from torch.nn.parallel import DistributedDataParallel

from mmvisreason import __version__
from mmvisreason.config.nodes import lookup
from mmvisreason.engine.assigning import assign_in_chunks
from mmvisreason.engine.compiled import CompiledStep, obstacle
from mmvisreason.engine.loaders import check_shared_memory, with_dataset
from mmvisreason.engine.losses import LossHook
from mmvisreason.engine.precision import keep_coordinates_exact
from mmvisreason.engine.resuming import continue_run
from mmvisreason.launch.group import set_timeout
from mmvisreason.models.declarations import class_tensors
from mmvisreason.models.rcnn import ChannelsLastPreprocessor
from mmvisreason.weights import (
    Checkpoint,
    init_pretrained,
    load_model,
)

_MAX_COMPILED_SHAPES = 64
_COARSE_PADDING = 128  # Pixels. COCO's batches then come in about a dozen shapes.
SPLITS = {  # The top-level keys of a config that each needs.
    "train": ("train_dataloader", "train_cfg", "optim_wrapper"),
    "val": ("val_dataloader", "val_cfg", "val_evaluator"),
    "test": ("test_dataloader", "test_cfg", "test_evaluator"),
}
_runs = itertools.count(1)


class Runner(stock.Runner):
    """Builds all that a planned run needs, inside ``launch.group.joined``. It edits no config.

    Args:
        cfg: The plan's config.
        datasets: The built data set of each split that is to run: train, val or test.
        device: This rank's.
        checkpoint: The weights to start from or to test, if any. With the config's ``resume``,
            training continues the run that they come from.
        from_scratch: The run began with random weights, so no hook should freeze any.

    Attributes:
        metrics: The latest scores.
    """

    def __init__(
        self,
        cfg: Config,
        datasets: Mapping[str, Any],
        device: torch.device,
        checkpoint: Checkpoint | None = None,
        from_scratch: bool = False,
    ) -> None:
        self.device, self.checkpoint, self.from_scratch = device, checkpoint, from_scratch
        self.metrics: dict[str, Any] = {}
        unused = {key for split in SPLITS.keys() - datasets.keys() for key in SPLITS[split]}
        keys = inspect.signature(stock.Runner).parameters.keys() & cfg.keys() - unused
        options = deepcopy({key: cfg[key] for key in keys - {"auto_scale_lr"}})  # The plan scales.
        for split, dataset in datasets.items():
            options[f"{split}_dataloader"] = with_dataset(options[f"{split}_dataloader"], dataset)
        if "train" not in datasets:
            options.update(param_scheduler=None, resume=False)
        options["launcher"] = "pytorch" if is_distributed() else "none"
        hooks = options.setdefault("default_hooks", {})
        hooks["runtime_info"] = None
        if (hooks.setdefault("logger", dict(type="LoggerHook")) or {}).get("type") == "LoggerHook":
            hooks["logger"]["type"] = "mmvisreason.ProgressHook"
        # Runs share loggers by name, and two in one process can start in the same second.
        name = cfg.get("experiment_name") or Path(cfg.filename or "run").stem
        options["experiment_name"] = f"{name}_{next(_runs)}"
        # MMEngine copies the config into the log folder, and formatting it takes a second.
        unformatted = Config(cfg.to_dict(), cfg.text, cfg.filename, format_python_code=False)
        super().__init__(**options, cfg=unformatted)
        self.register_hook(LossHook())
        for handler in self.logger.handlers:
            handler.removeFilter(_is_warning)
        self._build_the_rest(datasets)

    def _build_the_rest(self, splits: Collection[str]) -> None:
        """Build now what MMEngine would leave for later, so that a wrong setting shows at once."""
        for split in splits:
            getattr(self, f"{split}_loop")
        if "train" in splits:
            self.optim_wrapper: Any = self.build_optim_wrapper(self.optim_wrapper)
            self.param_schedulers: Any = self.build_param_scheduler(self.param_schedulers or [])

    @property
    def network(self) -> Any:
        """The model, without a wrapper for DDP or test-time augmentation."""
        return getattr(self.model, "module", self.model)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        """Keep the list of hooks to the log file."""
        logger = super().build_logger(*args, **kwargs)
        logger.handlers[0].addFilter(_is_warning)
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Add TensorBoard where it is installed, in one folder for all of a run's resumptions."""
        # Under a name of the config's, a later run in this process would get this run's.
        visualizer = dict(visualizer or dict(type="Visualizer"), name=self.experiment_name)
        backends = list(visualizer.get("vis_backends") or [dict(type="LocalVisBackend")])
        has_one = any("Tensorboard" in str(backend["type"]) for backend in backends)
        if self._train_loop is not None and find_spec("tensorboard") and not has_one:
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
        if not (self.distributed and self.device.type == "cuda"):
            model = revert_sync_batchnorm(model)
        elif self.cfg.get("sync_bn"):
            model = convert_sync_batchnorm(model, self.cfg.sync_bn)
        model = model.to(self.device).to(memory_format=torch.channels_last)
        keep_coordinates_exact(model)
        assign_in_chunks(model)
        if self.cfg.get("compile_static") and self._train_loop is not None:
            torch._dynamo.config.recompile_limit = _MAX_COMPILED_SHAPES
            if (reason := obstacle(model.train())) is None:
                return CompiledStep(model)
            self.logger.info(f"Only a part of the model is compiled, since {reason}.")
            self._compile_part(model)
        if not self.distributed or self._train_loop is None:
            return model
        options = {k: v for k, v in (model_wrapper_cfg or {}).items() if k != "type"}
        options.setdefault("find_unused_parameters", self.cfg.get("find_unused_parameters", False))
        options.setdefault("broadcast_buffers", False)
        options.setdefault("gradient_as_bucket_view", True)
        if "batched_grad_copy" in inspect.signature(DistributedDataParallel).parameters:
            options.setdefault("batched_grad_copy", True)  # One launch a bucket.
        device_ids = [self.device.index] if self.device.type == "cuda" else None
        return MMDistributedDataParallel(module=model, device_ids=device_ids, **options)

    def _compile_part(self, model: Any) -> None:
        """Compile the backbone, or what the model names, for each shape as it is met."""
        if isinstance(preprocessor := model.data_preprocessor, ChannelsLastPreprocessor):
            preprocessor.valid_size_divisor = (
                preprocessor.valid_size_divisor or preprocessor.pad_size_divisor
            )
            preprocessor.pad_size_divisor = _COARSE_PADDING
        # A CUDA graph's next replay would overwrite the gradients that are being accumulated.
        graphs = (
            self.device.type == "cuda" and self.optim_wrapper.get("accumulative_counts", 1) == 1
        )
        compile_static = getattr(model, "compile_static", model.backbone.compile)
        compile_static(dynamic=False, mode="reduce-overhead" if graphs else None)

    def _init_model_weights(self) -> None:
        """Where a stock backbone would load weights with only a warning, load them our way."""
        backbone: Any = getattr(self.network, "backbone", None)
        generic = getattr(type(backbone), "init_weights", None) is BaseModule.init_weights
        if generic and init_pretrained(backbone):
            backbone.is_init = True
        super()._init_model_weights()

    def load_or_resume(self) -> None:
        checkpoint, self.checkpoint = self.checkpoint, None
        if checkpoint is not None:
            self._load(checkpoint)
        set_timeout(lookup(self.cfg, "env_cfg.dist_cfg.timeout"))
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
