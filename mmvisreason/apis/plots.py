"""The plots that follow a test."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmvisreason.config.nodes import as_list, type_name
from mmvisreason.datasets.skipping import color_type_of
from mmvisreason.evaluation import mistakes
from mmvisreason.files import write_json
from mmvisreason.images import read_image, save_picture
from mmvisreason.tasks import Task
from mmvisreason.visualization.charts import (
    ap_chart,
    confusion_chart,
    draw_mistakes,
    precision_chart,
)

_FILES = ("class_ap.png", "precision_recall.png", "confusion.png", "worst.png", "confusion.json")
_WORST = 12


def _cases(dataset: Any, answers: Sequence[Any], images: Sequence[int]) -> Iterator[tuple]:
    for index in images:
        record = dataset.get_data_info(index)
        if "img" in record:
            yield f"Image {index}", record["img"], answers[index]
        else:
            path = Path(record["img_path"])
            yield path.name, read_image(path, color_type_of(dataset)), answers[index]


def keep_answers(task: Task, runner: Any) -> mistakes.KeepAnswers | None:
    """Have a test keep what the plots need, if it scores by the task's own metric."""
    metrics = [one for one in as_list(runner.cfg.test_evaluator) if not one.get("format_only")]
    if task.plotted_metric not in list(map(type_name, metrics)):
        return None
    runner.test_evaluator.metrics.append(kept := mistakes.KeepAnswers(task.answers))
    return kept


def write_plots(task: Task, runner: Any, kept: mistakes.KeepAnswers | None) -> None:
    """Draw what a finished test has ``kept``, in place of an earlier test's plots."""
    folder = Path(runner.cfg.work_dir, "plots")
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
    if kept is None:
        return
    dataset, classes = runner.test_dataloader.dataset, runner.cfg.metainfo.classes
    (answers, curves), rule = task.judge(runner, kept.answers), task.matching_rule
    pairs = mistakes.confusions(answers)
    counts = Counter(np.concatenate([one.truth for one in answers]).tolist())

    ap, precision, confusion, worst, table = (folder / name for name in _FILES)
    if curves := {kind: own for kind, own in curves.items() if own.precision}:
        scores = {kind: own.average_precision for kind, own in curves.items()}
        save_picture(ap_chart(scores, counts, classes), ap)
        kind = next(iter(curves))
        title = f"{kind}: each class's precision and recall" + (" at IoU 0.5" if rule else "")
        save_picture(precision_chart(curves[kind].precision, counts, classes, title), precision)
    if pairs:
        save_picture(confusion_chart(pairs, classes, f"Confusion{rule}"), confusion)
    if images := mistakes.worst(answers, _WORST):
        cases = _cases(dataset, answers, images)
        save_picture(draw_mistakes(cases, classes, f"The worst images{rule}"), worst)
    names = [*classes, None]  # `mistakes.NOTHING` is the last.
    rows = [dict(truth=names[t], predicted=names[p], count=n) for (t, p), n in pairs.most_common()]
    write_json(table, rows)
    runner.logger.info(f"The plots are in {folder}.")
