"""What a task does. The defaults suit any MMEngine model, data set and metric."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine import Config
from mmengine.evaluator import DumpResults
from mmengine.registry import DATASETS
from torch import Tensor

from mmvisreason.errors import InputError
from mmvisreason.evaluation.mistakes import Answers, Curves, one_against_rest
from mmvisreason.tasks.prediction import Prediction
from mmvisreason.text import clean_name


class Source(NamedTuple):
    """Where a data set's labels are, and how often each class name occurs there.

    With ``by_name``, the data set numbers its labels as the run's classes say.
    """

    path: Path
    counts: Mapping[str, int]
    by_name: bool = True


class Task:
    """A subclass needs only ``read`` and ``draw``. ``split`` is train, val or test.

    Attributes:
        name: For the log.
        shares_batch: Whether a recipe's total batch is split across the ranks.
        plotted_metric: The type of the metric after which ``test`` draws plots.
        matching_rule: For their titles: when an output counts as an answer.
        pickler: The metric that writes ``test --out``.
    """

    name = "custom"
    shares_batch = False
    plotted_metric: str | None = None
    matching_rule = ""
    pickler = DumpResults

    # Planning. These edit the plan's own draft of the config.

    def move(self, dataset: Any, split: str, root: Path) -> None:
        """Point a data set's config at the data in ``root``."""
        dataset["data_root"] = str(root)

    def open(self, cfg: Config, dataset: Any) -> Source:
        """Read the class names that a data set's config leads to."""
        names = DATASETS.build(dict(dataset, pipeline=[])).metainfo.get("classes") or ()
        place = Path(dataset.get("data_root") or "", dataset.get("ann_file") or "")
        return Source(place, dict.fromkeys(map(clean_name, names), 1), by_name=False)

    def prepare(self, cfg: Config, splits: Sequence[str], *, whole_masks: bool) -> list[str]:
        """Fit pipelines and metrics to the data, and return notes. Prediction has no ``splits``."""
        return []

    def check(self, cfg: Config, datasets: Mapping[str, Sequence[Any]], *, thorough: bool) -> None:
        """Report what is wrong with each split's built data sets."""

    def input_widths(self, cfg: Config, widths: list[int]) -> dict[str, Any]:
        """Given the backbone's ``widths``, return the keys of the model that depend on them."""
        return {}

    def add_tta(self, cfg: Config) -> None:
        """Set the test pipeline and ``tta_model`` for ``--tta``."""
        raise InputError(f"--tta is for detectors, and this is {self.name}. Leave it out.")

    # Testing.

    def set_up_drawing(self, hook: Any) -> None:
        """Accept the hook of ``--show`` and ``--show-dir``."""
        raise InputError("--show and --show-dir are for detectors. Leave them out.")

    def answers(self, sample: dict[str, Any]) -> Answers:
        """Return what the plots need of one output."""
        raise NotImplementedError

    def judge(self, runner: Any, answers: list[Answers]) -> tuple[list[Answers], dict[str, Curves]]:
        """Return the answers with their truth, and precision curves by title."""
        return answers, {"Against the rest": one_against_rest(answers)}

    # Predicting.

    def box_finder(self, model: Any, boxes: Any) -> Callable[..., np.ndarray] | None:
        """Take ``--boxes``."""
        if boxes is not None:
            raise InputError("Only a region classifier takes boxes. Leave out `--boxes`.")
        return None

    def read(self, output: Any, prediction: Prediction) -> None:
        """Set at least the ``labels`` and ``scores`` of a prediction, from the model's output."""
        raise NotImplementedError

    def draw(
        self, image: np.ndarray, prediction: Prediction, classes: Sequence[str], min_score: float
    ) -> np.ndarray:
        """Return a BGR picture of a prediction."""
        raise NotImplementedError

    def explainer(self, model: Any) -> Any:
        """Return the part of the model that has ``explain``, if any does."""
        return model

    def explain(self, model: Any, inputs: Tensor, samples: list, seen: list[Tensor]) -> list[Any]:
        """Explain each image of a preprocessed batch, which the pipeline had left as ``seen``."""
        return model.explain(inputs, samples)
