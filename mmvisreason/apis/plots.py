"""The plots that follow a test."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmvisreason.coco.scores import UNDEFINED, Scores
from mmvisreason.datasets.skipping import color_type_of
from mmvisreason.evaluation import CocoMetric, mistakes
from mmvisreason.files import write_json
from mmvisreason.images import read_image, save_picture
from mmvisreason.visualization.charts import (
    ap_chart,
    confusion_chart,
    draw_mistakes,
    precision_chart,
)

_FILES = ("class_ap.png", "precision_recall.png", "confusion.png", "worst.png", "confusion.json")
_WORST = 12
_KINDS = {"bbox": "Boxes", "segm": "Masks"}


def _coco_curves(scores: Scores, classes: Sequence[str]) -> mistakes.Curves:
    names = enumerate(classes)
    present = {at: name for at, name in names if scores.per_class.get(name, UNDEFINED) != UNDEFINED}
    tables: Any = (scores.per_class, scores.curves)
    return mistakes.Curves(*({at: table[name] for at, name in present.items()} for table in tables))


def _cases(dataset: Any, answers: Sequence[Any], images: Sequence[int]) -> Iterator[tuple]:
    for index in images:
        record = dataset.get_data_info(index)
        if "img" in record:
            yield f"Image {index}", record["img"], answers[index]
        else:
            color_type = color_type_of(dataset) if answers[index].boxes is not None else "color"
            path = Path(record["img_path"])
            yield path.name, read_image(path, color_type), answers[index]


def clear_plots(folder: Path) -> None:
    """Remove an earlier test's plots, which would stand beside scores that are not theirs."""
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)


def write_plots(runner: Any, answers: Sequence[Any], folder: Path) -> None:
    """Draw what a finished test's metrics and ``mistakes.KeepAnswers`` hold."""
    dataset, classes = runner.test_dataloader.dataset, runner.cfg.metainfo.classes
    if answers[0].truth is None:
        objects = (dataset.get_data_info(index)["instances"] for index in range(len(answers)))
        answers = list(map(mistakes.match, answers, objects))
        metrics = [one for one in runner.test_evaluator.metrics if isinstance(one, CocoMetric)]
        scored = {kind: scores for one in metrics for kind, scores in one.scored.items()}
        curves = {_KINDS[kind]: _coco_curves(scores, classes) for kind, scores in scored.items()}
        how, rule = "at IoU 0.5", f" (score ≥ {mistakes.MIN_SCORE}, box IoU ≥ {mistakes.MIN_IOU})"
    else:
        kind = "Images" if answers[0].boxes is None else "Regions"
        curves, how, rule = {kind: mistakes.one_against_rest(answers)}, "against the rest", ""
    pairs = mistakes.confusions(answers)
    counts = Counter(np.concatenate([one.truth for one in answers]).tolist())

    ap, precision, confusion, worst, table = (folder / name for name in _FILES)
    if curves := {kind: own for kind, own in curves.items() if own.precision}:
        scores = {kind: own.average_precision for kind, own in curves.items()}
        save_picture(ap_chart(scores, counts, classes), ap)
        kind = next(iter(curves))
        title = f"{kind}: each class's precision and recall {how}"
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
