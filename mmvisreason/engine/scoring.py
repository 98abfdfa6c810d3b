"""Validation and test loops: in any precision, and the same score on any number of ranks."""

from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import torch
from mmengine import runner as stock
from mmengine.dist import broadcast
from mmengine.evaluator import BaseMetric

from mmvisreason.engine.precision import autocast
from mmvisreason.files import write_json
from mmvisreason.launch.group import on_main, to_main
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


class _Scoring:
    """What the two loops share. ``precision`` is fp32, bf16 or fp16."""

    split: str
    runner: Any
    dataloader: Any
    evaluator: Any

    def __init__(
        self, runner: Any, dataloader: Any, evaluator: Any, precision: str = "fp32"
    ) -> None:
        super().__init__(runner, dataloader, evaluator)  # type: ignore[call-arg]
        self.precision = precision

    @torch.no_grad()
    def run(self) -> dict[str, Any]:
        """Score the data set, and write ``metrics.json``."""
        runner, split = self.runner, self.split
        runner.call_hook(f"before_{split}")
        runner.call_hook(f"before_{split}_epoch")
        runner.model.eval()
        for index, batch in enumerate(self.dataloader):
            runner.call_hook(f"before_{split}_iter", batch_idx=index, data_batch=batch)
            with autocast(runner.device, self.precision):
                outputs = getattr(runner.model, f"{split}_step")(batch)
            self.evaluator.process(data_samples=outputs, data_batch=batch)
            runner.call_hook(
                f"after_{split}_iter", batch_idx=index, data_batch=batch, outputs=outputs
            )
        metrics: dict[str, Any] = {}
        for metric in self.evaluator.metrics:
            metrics |= evaluate(metric, len(self.dataloader.dataset))
        plain = {key: v.tolist() if hasattr(v, "tolist") else v for key, v in metrics.items()}
        on_main(lambda: write_json(Path(runner.work_dir, "metrics.json"), plain))
        # Per-class figures, as in `coco/bbox_mAP/cat`, have their own table in the log.
        headline = {key: value for key, value in metrics.items() if key.count("/") < 2}
        runner.call_hook(f"after_{split}_epoch", metrics=headline)
        runner.call_hook(f"after_{split}")
        runner.metrics = metrics
        return metrics


@LOOPS.register_module()
class ValLoop(_Scoring, stock.ValLoop):
    """Validation during training."""

    split = "val"

    def run(self) -> dict[str, Any]:
        """Score the model that is saved: rank 0's, whose norm statistics are its own."""
        for buffer in self.runner.network.buffers():
            broadcast(buffer)
        with torch.compiler.set_stance("force_eager"):  # Compiling for its shapes would not pay.
            return super().run()


@LOOPS.register_module()
class TestLoop(_Scoring, stock.TestLoop):
    """The ``test`` command's loop."""

    split = "test"
