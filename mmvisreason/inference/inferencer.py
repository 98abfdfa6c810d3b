"""One inferencer for every task."""

import threading
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config
from mmengine.dataset import pseudo_collate

from mmvisreason.config.nodes import walk
from mmvisreason.config.stored import for_prediction
from mmvisreason.config.unknown_keys import blaming
from mmvisreason.engine.precision import autocast, keep_coordinates_exact
from mmvisreason.engine.sharing import PIXELS_A_PASS
from mmvisreason.errors import InputError, RunError
from mmvisreason.inference.batching import ahead, alike, portions
from mmvisreason.inference.preprocessing import Loaded, Loader
from mmvisreason.inference.sources import Inputs, sources
from mmvisreason.launch.device import keep_freed_memory, select_device
from mmvisreason.models.acceleration import accelerated
from mmvisreason.plan import Flags, make_plan
from mmvisreason.problems import warn
from mmvisreason.tasks.prediction import Prediction
from mmvisreason.visualization.painting import MIN_SCORE

_MAX_BATCH = 256
_BATCHES_AT_HAND = 4  # Images of one shape are sought among so many,
_BYTES_AT_HAND = 2**28  # or among so many bytes of decoded files.


class Inferencer:
    """Predicts what ``test`` would score, from a checkpoint of ours alone.

    Args:
        config: A file or a shipped name, for another's checkpoint or for types of your own.
        device: By default the GPU, if there is one.
        precision: fp32, which is the default, or tf32, bf16, fp16 or auto.
        image_size: A detector's longer side, or a classifier's side. By default validation's.
        cfg_options: Dotted keys to set in the config.

    Attributes:
        model: The module, in eval mode.
        classes: The names in label order. Their numbers stand in where nothing names them.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        config: str | Path | Config | None = None,
        *,
        device: str | torch.device | None = None,
        precision: str | None = None,
        image_size: int | None = None,
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.device = torch.device(device or select_device())
        if self.device.type == "cpu":
            keep_freed_memory()
        flags = Flags(precision=precision, image_size=image_size, cfg_options=cfg_options)
        plan = make_plan(config, flags, self.device, (), checkpoint=checkpoint)
        self.task, self.precision, self.model = plan.task, plan.precision, plan.model()
        keep_coordinates_exact(self.model)
        self._lock = threading.Lock()
        cfg = self.model.cfg
        count = max(node.get("num_classes") or 0 for _, node in walk(cfg.model))
        self.classes: list[str] = list(plan.classes or map(str, range(count)))
        loader = for_prediction(cfg.to_dict(), str(cfg.filename))["test_dataloader"]
        with blaming(cfg):
            self._loader = Loader(loader["dataset"]["pipeline"])

    def __call__(self, inputs: Inputs, **options: Any) -> list[Prediction]:
        """Return all that ``stream`` yields, without holding on to the files' pixels."""
        predictions = []
        for prediction in self.stream(inputs, **options):
            prediction.image = None if prediction.path else prediction.image
            predictions.append(prediction)
        return predictions

    def stream(
        self,
        inputs: Inputs,
        *,
        boxes: Any = None,
        explain: bool = False,
        batch_size: int | None = None,
    ) -> Iterator[Prediction]:
        """Yield a prediction for each image, in order. A bad image is logged, and gets an error.

        Args:
            inputs: Files, folders, globs and uint8 arrays in BGR order, or any iterable of them.
            boxes: For a region classifier: a COCO annotation file, or a list with each image's
                (R, 4) x1, y1, x2, y2.
            explain: Also keep how IVR, ACNet or VSRAM decided.
            batch_size: By default, as many images as suit their size and the device.
        """
        if explain and not hasattr(self.task.explainer(self.model), "explain"):
            raise InputError("Only IVR, ACNet and VSRAM explain themselves. Leave out `--explain`.")
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size is {batch_size}. Make it 1 or more.")
        find_boxes = self.task.box_finder(self.model, boxes)

        def batch_share(one: Loaded) -> float:
            pixels = np.prod(one.shape) / PIXELS_A_PASS.get(self.device.type, 1)
            return 1 / batch_size if batch_size else max(float(pixels), 1 / _MAX_BATCH)

        def window_share(one: Loaded) -> float:
            held = getattr(one.prediction.image, "nbytes", 0) / _BYTES_AT_HAND
            return max(min(batch_share(one), 1) / _BATCHES_AT_HAND, held)

        def run() -> Iterator[Prediction]:
            loaded = ahead(partial(self._loader, find_boxes=find_boxes), enumerate(sources(inputs)))
            count = 0
            for window in portions(loaded, window_share):
                groups = alike([one for one in window if one.sample], self._padded_shape)
                with self._predicting():
                    for batch in (own for group in groups for own in portions(group, batch_share)):
                        self._predict(batch, explain)
                for prediction in (one.prediction for one in window):
                    if prediction.error:
                        warn("", prediction.error, "It is left out")
                    yield prediction
                count += len(window)
            if isinstance(find_boxes, Sized) and len(find_boxes) != count:
                raise InputError(f"`boxes` is for {len(find_boxes)} images, and there are {count}.")

        return run()

    def _padded_shape(self, one: Loaded) -> tuple[int, ...]:
        """Only images of one padded shape share a batch, since padding moves the results."""
        padding = vars(self.model.data_preprocessor)
        divisor = padding.get("valid_size_divisor") or padding.get("pad_size_divisor", 1)
        return tuple(-(-side // divisor) for side in one.shape)

    @contextmanager
    def _predicting(self) -> Iterator[None]:
        """Speed the model up, for one thread at a time. Its weights may change between calls."""
        with (
            self._lock,
            torch.no_grad(),
            autocast(self.device, self.precision),
            accelerated(self.model),
        ):
            yield

    def _predict(self, batch: list[Loaded], explain: bool) -> None:
        data = self.model.data_preprocessor(pseudo_collate([one.sample for one in batch]), False)
        inputs, samples = data["inputs"], data["data_samples"]
        outputs = self.model(inputs, samples, mode="predict")
        seen = [one.sample["inputs"] for one in batch if one.sample]
        reasons = self.task.explain(self.model, inputs, samples, seen) if explain else None
        for at, prediction in enumerate(one.prediction for one in batch):
            self.task.read(outputs[at], prediction)
            if not np.isfinite(prediction.scores).all():
                raise RunError("The model's scores are not finite. Try `--precision fp32`.")
            prediction.classes = [self.classes[label] for label in prediction.labels.tolist()]
            prediction.explanation = reasons and reasons[at]

    def _pixels(self, prediction: Prediction) -> np.ndarray:
        if prediction.error:
            raise InputError(f"There is nothing to draw: {prediction.error}.")
        source: Any = prediction.path if prediction.image is None else prediction.image
        return self._loader.read(source)

    def draw(self, prediction: Prediction, min_score: float = MIN_SCORE) -> np.ndarray:
        """Return a BGR picture. ``min_score`` is for detections: all given regions are drawn."""
        return self.task.draw(self._pixels(prediction), prediction, self.classes, min_score)

    def draw_explanation(self, prediction: Prediction) -> np.ndarray:
        """Return a BGR picture of how the model decided."""
        image = self._pixels(prediction)
        if prediction.explanation is None:
            raise InputError("This prediction has no explanation. Predict with explain=True.")
        return prediction.explanation.draw(image, self.classes)
