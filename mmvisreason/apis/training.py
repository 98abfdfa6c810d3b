"""Train a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size

from mmvisreason.apis.setup import building, make_runner, set_data, set_work_dir
from mmvisreason.config import reasoning, runtime, scaling, start
from mmvisreason.config.loading import load_config
from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.launch.group import joined, on_main
from mmvisreason.problems import collecting
from mmvisreason.weights import read_checkpoint


def train(
    config: str | Path | Config,
    *,
    work_dir: str | Path | None = None,
    data_root: str | Path | None = None,
    pretrained: str | None = None,
    precision: str | None = None,
    resume: str | None = None,
    max_iters: int | None = None,
    validate: bool = True,
    compile: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Do what ``mmvisreason train`` does, and return the last validation's scores.

    ``resume`` is ``'auto'`` or a checkpoint's path.
    """
    cfg = load_config(config, cfg_options)
    folder = WorkDir(set_work_dir(cfg, work_dir))
    resume = resume or ("auto" if cfg.get("resume") else None)
    with joined() as device:
        # Rank 0 decides and reads, since other nodes need not see the same folder.
        with collecting(stop=True) as warnings:
            earlier = on_main(lambda: folder.to_resume(resume))
        source = earlier or start.whole_model_source(cfg)
        checkpoint = on_main(lambda: read_checkpoint(source)) if source else None
        resumed = checkpoint if earlier else None

        splits = ["train", "val"] if validate and cfg.get("val_dataloader") else ["train"]
        runtime.check_numbers(cfg)
        notes = set_data(cfg, splits, device, data_root, resumed.classes if resumed else None)
        notes += (
            start.start_from_run(cfg, resumed) if resumed else start.start_fresh(cfg, pretrained)
        )
        notes += (
            reasoning.graph_from_checkpoint(cfg, resumed)
            if resumed
            else reasoning.graph_for_training(cfg, checkpoint)
        )
        notes += map(str, warnings)
        notes += runtime.set_training(cfg, device, precision)
        notes += scaling.scale_to_batch(cfg, get_world_size())
        cfg.train_cfg.stop_after = max_iters
        if "val" in splits:
            runtime.set_scoring(cfg, "val", "fp32")
            notes += runtime.set_val_loss(cfg)
        if compile:
            runtime.set_compiled(cfg)

        with building(cfg), folder.claimed():
            runner = make_runner(cfg, splits, notes, device, checkpoint)
            del checkpoint, resumed  # The runner frees it once it is loaded.
            runner.train()
        return runner.metrics
