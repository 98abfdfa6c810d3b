"""Train several forms of IVR's reasoning on one baseline, in one run, and score them all.

    python -m tools.benchmarks.ivr_ablation ivr_r18_coco_small --data-root DIR

No gradient of the reasoning reaches the baseline, so each form learns as in a run of its own. In
the table that ends the log, `final` is the config's own form.
"""

import argparse
from dataclasses import replace
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
import torch
from torch import Tensor, nn

from mmvisreason import apis
from mmvisreason.models.ivr import RegionClassifier
from mmvisreason.models.ivr.reasoning import Reasoning
from mmvisreason.registry import MODELS


def forms(reasoning: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the other forms. The last has the global module's layers, but sees no other region."""
    alone = {**reasoning["global_module"], "spatial": False, "semantic": False}
    return {
        "local only": {**reasoning, "global_module": None},
        "global only": {**reasoning, "local_module": None},
        "no context": {**reasoning, "local_module": None, "global_module": alone},
    }


@MODELS.register_module()
class SideBySide(RegionClassifier):
    """A region classifier that reports the other forms' final predictions as further stages."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        crops = self.reasoning.local_module.fusion.features.in_features
        sizes = crops, self.fc_cls.in_features, self.fc_cls.out_features
        with torch.random.fork_rng([]):
            cores = {
                k: Reasoning(*sizes, False, **v) for k, v in forms(kwargs["reasoning"]).items()
            }
        self.others: Any = nn.ModuleDict(cores)
        self.reasoning.register_forward_hook(self._run_others)

    def _run_others(self, _: Any, inputs: tuple, own: Any) -> Any:
        self._latest = inputs[0], {name: core(*inputs) for name, core in self.others.items()}
        return replace(own, logits=own.logits | {k: v.final for k, v in self._latest[1].items()})

    def loss(self, batch_inputs: Tensor, batch_data_samples: Any) -> dict[str, Tensor]:
        losses = super().loss(batch_inputs, batch_data_samples)
        labels = torch.cat([self._given(sample, "labels") for sample in batch_data_samples])
        regions, found = self._latest
        for name, core in self.others.items():
            terms = core.losses(regions, found[name], labels, torch.ones_like(labels).float())
            losses[f"loss of {name}"] = torch.stack(list(terms.values())).sum()
        return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--data-root")
    parser.add_argument("--work-dir", default="work_dirs/ivr_ablation")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    options = {
        "model.type": "mmvisreason.SideBySide",
        "randomness.seed": args.seed,
        "val_cfg.loss": False,
    }
    apis.train(args.config, data_root=args.data_root, work_dir=args.work_dir, cfg_options=options)


if __name__ == "__main__":
    main()
