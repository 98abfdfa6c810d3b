"""A task of one's own, whole: a model that says how bright an image is, from 0 to 1."""

from pathlib import Path

import cv2
import numpy as np
import torch
from mmengine.dataset import BaseDataset
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from mmengine.registry import DATASETS, METRICS, MODELS, TRANSFORMS

from mmvisreason.tasks import TASKS, Task


@DATASETS.register_module(force=True)
class NamedByBrightness(BaseDataset):
    METAINFO = dict(classes=["brightness"])  # noqa: RUF012

    def load_data_list(self):
        files = sorted(Path(self.data_prefix["img_path"]).iterdir())
        return [dict(img_path=str(file), level=int(file.stem) / 255) for file in files]


@TRANSFORMS.register_module(force=True)
class PackLevel:
    def __call__(self, record):
        pixels = torch.from_numpy(record["img"]).permute(2, 0, 1) / 255
        return dict(inputs=pixels, data_samples=dict(level=record.get("level", 0.0)))


@MODELS.register_module(force=True)
class Photometer(BaseModel):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 1)

    def forward(self, inputs, data_samples, mode):
        found = self.linear(torch.stack([image.mean((1, 2)) for image in inputs]))[:, 0].float()
        truth = found.new_tensor(data_samples["level"])
        if mode == "loss":
            return dict(loss=(found - truth).square().mean())
        return [dict(found=float(f), level=float(t)) for f, t in zip(found, truth, strict=True)]


@METRICS.register_module(force=True)
class WorstError(BaseMetric):
    default_prefix = "level"

    def process(self, data_batch, data_samples):
        self.results += [abs(sample["found"] - sample["level"]) for sample in data_samples]

    def compute_metrics(self, results):
        return dict(error=max(results))


class Brightness(Task):
    name = "brightness"

    def read(self, output, prediction):
        prediction.labels, prediction.scores = np.zeros(1, int), np.array([output["found"]])

    def draw(self, image, prediction, classes, min_score):
        return cv2.putText(image.copy(), f"{prediction.scores[0]:.1f}", (0, 7), 0, 0.3, (0, 0, 255))


TASKS[Photometer] = Brightness()


def _loader(folder):
    steps = [dict(type="LoadImageFromFile"), dict(type="PackLevel")]
    dataset = dict(type="NamedByBrightness", data_prefix=dict(img_path=folder), pipeline=steps)
    return dict(batch_size=4, sampler=dict(type="DefaultSampler"), dataset=dataset)


CONFIG = dict(
    model=dict(type="Photometer"),
    train_dataloader=_loader("train"),
    optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.2)),
    train_cfg=dict(max_epochs=1, val_interval=100),
    default_hooks=dict(checkpoint=dict(interval=100, rule="less")),
    **{f"{split}_dataloader": _loader("val") for split in ("val", "test")},
    **{f"{split}_evaluator": dict(type="WorstError") for split in ("val", "test")},
    **{f"{split}_cfg": {} for split in ("val", "test")},
)
