"""Boxes and masks, from mmdet's detectors and any layout of objects."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.evaluation import DumpDetResults
from mmengine import Config
from torch import Tensor

from mmvisreason import flipping
from mmvisreason.coco.oddities import check_meaning, check_objects
from mmvisreason.coco.segmentations import as_text
from mmvisreason.config.nodes import as_list, class_of, datasets_of, lookup, type_name, walk
from mmvisreason.datasets.layouts import LAYOUTS, find_split, read_annotations
from mmvisreason.datasets.layouts.coco_folders import usual_names
from mmvisreason.errors import InputError
from mmvisreason.evaluation import CocoMetric, mistakes
from mmvisreason.models.rcnn import BatchedRoIHead
from mmvisreason.problems import fault, warn
from mmvisreason.tasks import detection_pipelines as pipelines
from mmvisreason.tasks.prediction import Prediction
from mmvisreason.tasks.task import Source, Task
from mmvisreason.visualization.painting import paint

# Arguments of mmdet's metric that make no difference to ours.
_WITHOUT_EFFECT = {"type", "_scope_", "classwise", "collect_device", "sort_categories"}
_PYRAMIDS = ("FPN", "SparseFPN", "PAFPN", "ChannelMapper")  # They list the widths in order.
_KINDS = {"bbox": "Boxes", "segm": "Masks"}


def _annotations(dataset: Any) -> Any:
    path = Path(dataset.get("data_root") or "", dataset.ann_file)
    if not path.exists():
        fix = "Put the data there, or name its folder with `--data-root DIR`."
        raise InputError(f"There is no {path}. {fix}")
    return read_annotations(path, dataset.get("layout"))


def _use_our_metric(cfg: Config, split: str, metric: Any) -> None:
    for key in metric.keys() - inspect.signature(CocoMetric).parameters.keys():
        if metric.pop(key) and key not in _WITHOUT_EFFECT:
            fix = "Set `max_detections` instead" if key == "proposal_nums" else "Remove it"
            fault(cfg.filename, f"{split}_evaluator.{key} is not implemented", fix)
    metric["type"] = "mmvisreason.CocoMetric"
    if "segm" in metric.get("metric", ()) and not pipelines.has_masks(cfg):
        fault(
            cfg.filename, f"{split}_evaluator scores masks, and the model has none", "Remove 'segm'"
        )
    if split == "test":
        metric.outfile_prefix = metric.get("outfile_prefix") or str(Path(cfg.work_dir, "results"))
        if not len((truth := _annotations(cfg.test_dataloader.dataset)).boxes):
            warn(truth.path, "it has no annotations, so there will be result files and no scores")
            metric.format_only = True


def _check_limits(cfg: Config, split: str, dataset: Any) -> None:
    """Warn where an image has more objects than a COCO score counts, or the model returns."""
    metrics = [m for m in as_list(cfg[f"{split}_evaluator"]) if type_name(m) == "CocoMetric"]
    file = dataset.file
    for metric in metrics:
        limit = metric.get("max_detections", 100)
        file.warn_of_limit(limit, f"Raise `{split}_evaluator.max_detections`")
    counts = np.bincount(file.image_of[dataset.usable & ~file.crowd])
    for key in ("model.test_cfg.max_per_img", "model.test_cfg.rcnn.max_per_img"):
        kept = lookup(cfg, key) or 0
        if metrics and kept > 0 and (full := np.flatnonzero(counts > kept).tolist()):
            what = f"{len(full)} images have more objects than the {kept} that the model returns"
            places = [f"{file.image_name(image)} has {counts[image]}" for image in full]
            warn(file.path, what, f"Raise `{key}`", places)


class Detection(Task):
    name = "detection"
    plotted_metric = "CocoMetric"
    matching_rule = f" (score ≥ {mistakes.MIN_SCORE}, box IoU ≥ {mistakes.MIN_IOU})"
    pickler = DumpDetResults

    def move(self, dataset: Any, split: str, root: Path) -> None:
        """The usual file names give way to the layout that is found. A user's own names stay."""
        split, dataset["data_root"] = "train" if split == "train" else "val", str(root)
        own = (dataset.get("ann_file"), (lookup(dataset, "data_prefix.img") or "").rstrip("/"))
        gives_way = own in usual_names(split) and not (root / own[0]).is_file()
        if dataset.pop("layout", None) or gives_way or not root.is_dir():
            layout, found = find_split(root, split, "objects")
            source, images = (str(path.relative_to(root)) for path in (found.source, found.images))
            dataset.update(ann_file=source, data_prefix=dict(img=images))
            dataset.update({"layout": layout} if LAYOUTS[layout].to_coco else {})

    def open(self, cfg: Config, dataset: Any) -> Source:
        if type_name(dataset) != "CocoDataset":
            raise InputError(
                f"A data set's type is {dataset.get('type')!r}, but detectors read COCO-format "
                "data here. Convert the data, and use type='CocoDataset'."
            )
        dataset["type"], file = "mmvisreason.CocoDataset", _annotations(dataset)
        return Source(file.path, file.instance_counts())

    def prepare(self, cfg: Config, splits: Sequence[str], *, whole_masks: bool) -> list[str]:
        """Masks go straight to RLE, unless they are wanted whole."""
        if issubclass(class_of(cfg.model.get("roi_head")), BatchedRoIHead):
            cfg.model.test_cfg.rcnn.mask_format = "bitmap" if whole_masks else "rle"
        for split in [split for split in splits or ["test"] if split != "train"]:
            for path, dataset in datasets_of(cfg, split).items():
                pipelines.make_undoable(cfg, f"{path}.pipeline", dataset.get("pipeline", []))
        for split in [split for split in splits if split != "train"]:
            if list(datasets_of(cfg, split)) != [key := f"{split}_dataloader.dataset"]:
                raise InputError(f"{key} is scored as one file. Remove its wrapper.")
            for metric in as_list(cfg[f"{split}_evaluator"]):
                if type_name(metric) == "CocoMetric":
                    _use_our_metric(cfg, split, metric)
        if "train" not in splits:
            return []
        pipelines.check_mask_loading(cfg)
        if "val" in splits:
            pipelines.load_truth_for_loss(cfg)
        return flipping.name_sides(cfg)

    def check(self, cfg: Config, datasets: Mapping[str, Sequence[Any]], *, thorough: bool) -> None:
        trained = sum(dataset.class_counts() for dataset in datasets.get("train", ()))
        for split, dataset in [(name, own) for name in datasets for own in datasets[name]]:
            check_meaning(dataset.file)
            if thorough:
                check_objects(dataset.file, dataset.usable)
            if split != "train":
                _check_limits(cfg, split, dataset)
                labels = np.flatnonzero((dataset.class_counts() > 0) & (trained == 0))
                if "train" in datasets and len(labels):
                    names = (repr(cfg.metainfo.classes[label]) for label in labels)
                    what = f"{len(labels)} classes that are scored have no object to train on"
                    warn(dataset.ann_file, what, "Expect them to lower the mean", names)

    def input_widths(self, cfg: Config, widths: list[int]) -> dict[str, Any]:
        neck = cfg.model.get("neck")
        if type_name(neck) not in _PYRAMIDS:
            return {}
        heads = ["model.rpn_head", "model.bbox_head"]
        if not lookup(cfg, "model.roi_head.shared_head"):
            heads += ["model.roi_head.bbox_head", "model.roi_head.mask_head"]
        keys: dict[str, Any] = {"model.neck.in_channels": widths}
        for path, _ in walk(cfg.model, "model"):
            part = path.rstrip(".0123456789")  # A cascade has a list of heads.
            if part in heads or part.replace("_roi_extractor", "_head") in heads:
                side = "in" if part in heads else "out"
                keys[f"{path}.{side}_channels"] = neck.get("out_channels")
        return keys

    def add_tta(self, cfg: Config) -> None:
        if pipelines.has_masks(cfg):
            raise InputError("--tta merges boxes only. Leave it out for a model with masks.")
        flipping.add_flip(cfg)

    def set_up_drawing(self, hook: Any) -> None:
        pass

    def answers(self, sample: dict[str, Any]) -> mistakes.Answers:
        found = sample["pred_instances"]
        scores, boxes = (found[key].float().cpu().numpy() for key in ("scores", "bboxes"))
        sure = scores >= mistakes.MIN_SCORE
        return mistakes.Answers(found["labels"].cpu().numpy()[sure], scores[sure], boxes[sure])

    def judge(self, runner: Any, answers: list) -> tuple[list, dict[str, mistakes.Curves]]:
        dataset, classes = runner.test_dataloader.dataset, runner.cfg.metainfo.classes
        objects = (dataset.get_data_info(index)["instances"] for index in range(len(answers)))
        curves = {
            _KINDS[kind]: mistakes.coco_curves(scores, classes)
            for metric in runner.test_evaluator.metrics
            for kind, scores in getattr(metric, "scored", {}).items()
        }
        return list(map(mistakes.match, answers, objects)), curves

    def read(self, output: Any, prediction: Prediction) -> None:
        found = output.pred_instances
        prediction.labels = found.labels.cpu().numpy()
        prediction.scores = found.scores.float().cpu().numpy()
        if prediction.bboxes is None:  # Given ones stay as they are.
            prediction.bboxes = found.bboxes.float().cpu().numpy()
        prediction.masks = as_text(found.masks) if "masks" in found else None

    def draw(
        self, image: np.ndarray, prediction: Prediction, classes: Sequence[str], min_score: float
    ) -> np.ndarray:
        return paint(image, prediction, classes, min_score)

    def explainer(self, model: Any) -> Any:
        return getattr(model, "roi_head", model)

    def explain(self, model: Any, inputs: Tensor, samples: list, seen: list[Tensor]) -> list[Any]:
        if self.explainer(model) is model:
            return model.explain(inputs, samples)
        features = model.extract_feat(inputs)
        proposals = model.rpn_head.predict(features, samples, rescale=False)
        return model.roi_head.explain(features, proposals, samples)
