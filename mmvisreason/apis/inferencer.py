"""One inferencer for detectors, region classifiers and image classifiers."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures.mask import encode_mask_results
from mmengine import Config
from mmengine.dataset import pseudo_collate
from torch import Tensor

from mmvisreason.apis.models import build_model, config_for
from mmvisreason.apis.setup import building
from mmvisreason.config.loading import is_classifier, walk
from mmvisreason.config.runtime import set_mask_format
from mmvisreason.config.stored import for_prediction
from mmvisreason.engine.precision import autocast, keep_coordinates_exact
from mmvisreason.errors import InputError, RunError
from mmvisreason.inference import explaining
from mmvisreason.inference.batching import ahead, alike, portions
from mmvisreason.inference.loading import Loaded, Loader
from mmvisreason.inference.prediction import Prediction
from mmvisreason.inference.regions import Boxes, BoxFile, BoxList
from mmvisreason.inference.sources import Inputs, sources
from mmvisreason.launch.device import keep_freed_memory, resolve_precision, select_device
from mmvisreason.models.ivr import RegionClassifier
from mmvisreason.problems import warn
from mmvisreason.visualization.painting import MIN_SCORE, paint, paint_ranking
from mmvisreason.weights import read_checkpoint

_TOP_CLASSES = 5
_BATCH_PIXELS = {"cpu": 2**18, "cuda": 2**23}  # A CPU gains nothing beyond its cache.
_MAX_BATCH = 256
_BATCHES_AT_HAND = 4  # Images of one shape are sought among so many,
_BYTES_AT_HAND = 2**28  # or among so many bytes of decoded files.


class Inferencer:
    """Predicts what ``test`` would score, from a checkpoint of ours alone.

    Args:
        config: A file or a shipped name, for another's checkpoint or for types of your own.
        device: By default the GPU, if there is one.
        precision: fp32, bf16, fp16 or auto.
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
        precision: str = "fp32",
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.device = torch.device(device or select_device())
        self.precision = resolve_precision(precision, self.device)
        if self.device.type == "cpu":
            keep_freed_memory()
        weights = read_checkpoint(checkpoint)
        cfg = config_for(config, weights, cfg_options)
        cfg.model.pop("missing", None)
        set_mask_format(cfg, "rle")
        self.model = build_model(cfg, weights, self.device)
        keep_coordinates_exact(self.model)
        count = max(node.get("num_classes") or 0 for _, node in walk(cfg.model))
        self.classes: list[str] = self.model.dataset_meta["classes"] or list(map(str, range(count)))
        self._classifies = is_classifier(cfg)
        self._takes_boxes = isinstance(self.model, RegionClassifier)
        loader = for_prediction(cfg.to_dict(), str(cfg.filename))["test_dataloader"]
        with building(cfg):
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
        boxes: Boxes | None = None,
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
        if explain:
            explaining.check(self.model)
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size is {batch_size}. Make it 1 or more.")
        find_boxes = self._box_finder(boxes)

        def batch_share(one: Loaded) -> float:
            pixels = np.prod(one.shape) / _BATCH_PIXELS.get(self.device.type, 1)
            return 1 / batch_size if batch_size else max(float(pixels), 1 / _MAX_BATCH)

        def window_share(one: Loaded) -> float:
            held = getattr(one.prediction.image, "nbytes", 0) / _BYTES_AT_HAND
            return max(min(batch_share(one), 1) / _BATCHES_AT_HAND, held)

        def run() -> Iterator[Prediction]:
            loaded = ahead(partial(self._loader, find_boxes=find_boxes), enumerate(sources(inputs)))
            count = 0
            for window in portions(loaded, window_share):
                for group in alike([one for one in window if one.sample], self._padded_shape):
                    for batch in portions(group, batch_share):
                        self._predict(batch, explain)
                for prediction in (one.prediction for one in window):
                    if prediction.error:
                        warn("", prediction.error, "It is left out")
                    yield prediction
                count += len(window)
            if isinstance(find_boxes, BoxList) and len(find_boxes) != count:
                raise InputError(f"`boxes` is for {len(find_boxes)} images, and there are {count}.")

        return run()

    def _box_finder(self, boxes: Boxes | None) -> BoxFile | BoxList | None:
        if boxes is None and self._takes_boxes:
            raise InputError("A region classifier labels given boxes. Pass `--boxes COCO_FILE`.")
        if boxes is None:
            return None
        if not self._takes_boxes:
            raise InputError("Only a region classifier takes boxes. Leave out `--boxes`.")
        is_file = isinstance(boxes, str | Path)
        return BoxFile(boxes, self.model.crowds) if is_file else BoxList(boxes)  # type: ignore[arg-type]

    def _padded_shape(self, one: Loaded) -> tuple[int, ...]:
        """Only images of one padded shape share a batch, since padding moves the results."""
        padding = vars(self.model.data_preprocessor)
        divisor = padding.get("valid_size_divisor") or padding.get("pad_size_divisor", 1)
        return tuple(-(-side // divisor) for side in one.shape)

    @torch.no_grad()
    def _predict(self, batch: list[Loaded], explain: bool) -> None:
        data = pseudo_collate([one.sample for one in batch])
        with autocast(self.device, self.precision):
            data = self.model.data_preprocessor(data, False)
            inputs, samples = data["inputs"], data["data_samples"]
            outputs = self.model(inputs, samples, mode="predict")
            reasons = explaining.explain(self.model, inputs, samples, batch) if explain else None
        if self._classifies:
            scores = torch.stack([output.pred_score for output in outputs]).float()
            best = scores.sort(descending=True, stable=True)
            rows = list(zip(*(part[:, :_TOP_CLASSES].cpu() for part in best), strict=True))
        else:
            rows = [(out.pred_instances.scores, out.pred_instances.labels) for out in outputs]
        for at, prediction in enumerate(one.prediction for one in batch):
            scores, labels = rows[at]
            self._fill(prediction, scores, labels, outputs[at].get("pred_instances"))
            prediction.explanation = reasons and reasons[at]

    def _fill(self, prediction: Prediction, scores: Tensor, labels: Tensor, found: Any) -> None:
        prediction.scores, prediction.labels = scores.float().cpu().numpy(), labels.cpu().numpy()
        prediction.classes = [self.classes[label] for label in prediction.labels.tolist()]
        if not np.isfinite(prediction.scores).all():
            raise RunError("The model's scores are not finite. Try `--precision fp32`.")
        if found is None or self._takes_boxes:
            return
        prediction.bboxes = found.bboxes.float().cpu().numpy()
        if (masks := found.get("masks")) is not None:
            masks = encode_mask_results(masks.cpu().numpy()) if isinstance(masks, Tensor) else masks
            prediction.masks = [dict(size=m["size"], counts=m["counts"].decode()) for m in masks]

    def _pixels(self, prediction: Prediction) -> np.ndarray:
        if prediction.error:
            raise InputError(f"There is nothing to draw: {prediction.error}.")
        source: Any = prediction.path if prediction.image is None else prediction.image
        return self._loader.read(source)

    def draw(self, prediction: Prediction, min_score: float = MIN_SCORE) -> np.ndarray:
        """Return a BGR picture. ``min_score`` is for detections: all given regions are drawn."""
        image = self._pixels(prediction)
        if self._classifies:
            return paint_ranking(image, prediction.classes, prediction.scores)
        return paint(image, prediction, self.classes, 0 if self._takes_boxes else min_score)

    def draw_explanation(self, prediction: Prediction) -> np.ndarray:
        """Return a BGR picture of how the model decided."""
        image = self._pixels(prediction)
        if prediction.explanation is None:
            raise InputError("This prediction has no explanation. Predict with explain=True.")
        return prediction.explanation.draw(image, self.classes)
