"""Train a config, score a checkpoint, and do both on generated scenes."""

from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.hooks import Hook

from mmvisreason.apis.plots import keep_answers, write_plots
from mmvisreason.datasets.scenes import write_scenes
from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.errors import InputError
from mmvisreason.files import make_writable
from mmvisreason.launch.group import joined, on_main
from mmvisreason.plan import Flags, TrainFlags, make_plan
from mmvisreason.visualization import DrawDetections

_DEMO = "mask_rcnn_rla14_scenes"
_SCENES = {"train": 800, "val": 100}
_PICTURES = 12


def train(config: str | Path | Config, *, validate: bool = True, **flags: Any) -> dict[str, Any]:
    """Do what ``mmvisreason train`` does with ``TrainFlags``, and return the last scores."""
    with joined() as device:
        plan = make_plan(config, TrainFlags(**flags), device, None if validate else ["train"])
        with plan.work_dir.claimed():
            runner = plan.runner()
            del plan  # It holds the first weights, which the runner frees once they are loaded.
            runner.train()
        return runner.metrics


def test(
    config: str | Path | Config,
    checkpoint: str | Path,
    *,
    out: str | Path | None = None,
    tta: bool = False,
    draw: Hook | None = None,
    plots: bool = True,
    **flags: Any,
) -> dict[str, Any]:
    """Do what ``mmvisreason test`` does with ``Flags``, and return the scores.

    ``draw`` is a hook, such as ``DrawDetections``, that is given whole masks.
    """
    if out is not None:
        if Path(out).suffix not in (".pkl", ".pickle"):
            raise InputError(f"--out {out} is written as a pickle. End its name in .pkl.")
        make_writable(Path(out).parent, "--out")
    with joined() as device:
        options: Any = dict(checkpoint=checkpoint, whole_masks=bool(draw or out), tta=tta)
        plan = make_plan(config, Flags(**flags), device, ["test"], **options)
        task, runner = plan.task, plan.runner()
        del plan
        if draw is not None:
            task.set_up_drawing(draw)
            runner.register_hook(draw)
        if out is not None:
            runner.test_evaluator.metrics.append(task.pickler(out_file_path=str(out)))
        kept = keep_answers(task, runner) if plots else None
        scores = runner.test()
        on_main(lambda: write_plots(task, runner, kept))
        return scores


def demo(work_dir: str | Path) -> dict[str, Any]:
    """Return the scores on scenes that the model has not trained on. A second call continues."""
    folder = Path(work_dir)
    data = folder / "scenes"
    for seed, (split, count) in enumerate(_SCENES.items()):
        write_scenes(data, split, count, seed)
    train(_DEMO, work_dir=folder, data_root=data, resume="auto", validate=False)
    pictures = DrawDetections(folder / "pictures", most=_PICTURES)
    last = WorkDir(folder).checkpoints()[0]
    return test(_DEMO, last, work_dir=folder, data_root=data, draw=pictures)
