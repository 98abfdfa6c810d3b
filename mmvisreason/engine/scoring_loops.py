"""Validation and test loops: in any precision, and the same score on any number of ranks."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import torch
from mmengine import runner as stock
from mmengine.dist import broadcast
from mmengine.evaluator import BaseMetric

from mmvisreason.engine.loaders import seed_all
from mmvisreason.engine.packing import packing
from mmvisreason.engine.precision import autocast
from mmvisreason.engine.sharing import batches_at_hand, share_passes
from mmvisreason.engine.val_loss import ValLoss, keeping_buffers
from mmvisreason.errors import InputError
from mmvisreason.files import write_json
from mmvisreason.launch.group import on_main, to_main
from mmvisreason.launch.signals import shielded_batches
from mmvisreason.models.acceleration import accelerated
from mmvisreason.registry import LOOPS

_PAST_THE_END = object()


def evaluate(metric: BaseMetric, size: int) -> dict[str, Any]:
    """Gather the results of ``size`` samples in order, without the sampler's padding, and score."""
    parts = to_main(list(metric.results))
    metric.results.clear()
    dealt = chain.from_iterable(zip_longest(*parts, fillvalue=_PAST_THE_END))
    results = [result for result in dealt if result is not _PAST_THE_END][:size]
    scores = on_main(lambda: metric.compute_metrics(results))
    return {f"{metric.prefix}/{key}" if metric.prefix else key: v for key, v in scores.items()}


def as_numbers(scores: dict[str, Any]) -> dict[str, Any]:
    """Turn arrays and tensors into what JSON can hold."""
    return {key: v.tolist() if hasattr(v, "tolist") else v for key, v in scores.items()}


def _headline(scores: dict[str, Any]) -> dict[str, Any]:
    """Leave out per-class figures, as in `coco/bbox_mAP/cat`, which have their table in the log."""
    return {key: value for key, value in scores.items() if key.count("/") < 2}


class _Scoring:
    """What the two loops share. ``precision`` is fp32, tf32, bf16 or fp16."""

    split: str
    runner: Any
    dataloader: Any
    evaluator: Any

    def __init__(
        self, runner: Any, dataloader: Any, evaluator: Any, precision: str = "fp32"
    ) -> None:
        super().__init__(runner, dataloader, evaluator)  # type: ignore[call-arg]
        self.precision = precision
        self.batches_at_hand = batches_at_hand(runner.network, self.dataloader)
        self.dataloader.collate_fn = packing(self.dataloader)

    def _process(self, batches: Sequence[Any]) -> list[list]:
        """Return each batch's predictions, and give them to the evaluator."""
        model = self.runner.model
        with autocast(self.runner.device, self.precision), accelerated(model):
            outputs = share_passes(
                self.runner.network, getattr(model, f"{self.split}_step"), batches
            )
        for batch, own in zip(batches, outputs, strict=True):
            self.evaluator.process(data_samples=own, data_batch=batch)
        return outputs

    def _scores(self) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        for metric in self.evaluator.metrics:
            scores |= evaluate(metric, len(self.dataloader.dataset))
        return scores

    def _losses(self) -> dict[str, float]:
        return {}

    @torch.no_grad()
    def run(self) -> dict[str, Any]:
        """Score the data set, and write ``metrics.json``."""
        runner, split = self.runner, self.split
        runner.call_hook(f"before_{split}")
        runner.call_hook(f"before_{split}_epoch")
        runner.model.eval()
        batches = shielded_batches(self.dataloader)
        seed_all(0)  # A model that samples gets the same score for the same weights.
        numbered = enumerate(batches)
        while window := list(islice(numbered, self.batches_at_hand)):
            outputs = None
            for at, (index, batch) in enumerate(window):
                runner.call_hook(f"before_{split}_iter", batch_idx=index, data_batch=batch)
                outputs = outputs or self._process([batch for _, batch in window])
                runner.call_hook(
                    f"after_{split}_iter", batch_idx=index, data_batch=batch, outputs=outputs[at]
                )
        metrics = self._scores()
        on_main(lambda: write_json(Path(runner.work_dir, "metrics.json"), as_numbers(metrics)))
        self.headline = _headline(metrics) | self._losses()
        runner.call_hook(f"after_{split}_epoch", metrics=self.headline)
        runner.call_hook(f"after_{split}")
        runner.metrics = metrics
        return metrics


@LOOPS.register_module()
class ValLoop(_Scoring, stock.ValLoop):
    """Validation during training.

    Args:
        loss: Whether to measure the loss too.
        loss_pipeline: The pipeline for that, if the data set's own loads no annotations.

    Attributes:
        headline: The latest scores, without those per class, and the loss terms.
    """

    split = "val"

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        loss: bool = False,
        loss_pipeline: Sequence[dict] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(runner, dataloader, **kwargs)
        self.loss = ValLoss(runner, self.dataloader, loss_pipeline) if loss else None

    def _losses(self, batches: int | None = None) -> dict[str, float]:
        return self.loss.measure(batches) if self.loss else {}

    @torch.no_grad()
    def score_names(self) -> list[str]:
        """Learn the keys of ``headline`` from the first batch that can be scored, quietly."""
        self.runner.model.eval()
        self.runner.logger.addFilter(silence := logging.Filter("nothing"))
        try:
            with torch.compiler.set_stance("force_eager"):
                for count, batch in enumerate(shielded_batches(self.dataloader), 1):
                    self._process([batch])
                    # A metric may refuse a batch in which there is nothing to score.
                    with suppress(InputError) if count < len(self.dataloader) else nullcontext():
                        scores = self._scores()
                        break
                return list(_headline(scores) | self._losses(batches=1))
        finally:
            self.runner.logger.removeFilter(silence)

    def run(self) -> dict[str, Any]:
        """Score the model that is saved: rank 0's, whose norm statistics are its own."""
        # Compiling for its shapes would not pay.
        with keeping_buffers(self.runner.network), torch.compiler.set_stance("force_eager"):
            for buffer in self.runner.network.buffers():
                broadcast(buffer)
            return super().run()


@LOOPS.register_module()
class TestLoop(_Scoring, stock.TestLoop):
    """The ``test`` command's loop."""

    split = "test"
