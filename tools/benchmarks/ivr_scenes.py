"""Show on generated scenes that each part of IVR reasons.

    python -m tools.benchmarks.ivr_scenes [--seed N] [CASE ...]

Each case trains from scratch and is scored on the look-alike discs alone, where chance is 50%.
"""

import argparse
import pickle
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mmvisreason import apis
from mmvisreason.config.loading import load_config
from mmvisreason.knowledge import write_graph
from tools.benchmarks.context_scenes import DISCS, sign_graph, write_task

CONFIGS = Path(__file__).parent / "configs"
_LOCAL, _GLOBAL = ({f"model.reasoning.{other}_module": None} for other in ("global", "local"))


class Case(NamedTuple):
    task: str
    options: dict[str, Any]
    graph: str | None = None


CLASSIFIERS = {
    "near-local": Case("near", _LOCAL),
    "far-local": Case("far", _LOCAL),
    "far-global": Case("far", _GLOBAL),
    "true-graph": Case("graph", _GLOBAL, "true"),
    "shuffled-graph": Case("graph", _GLOBAL, "shuffled"),
}
DETECTORS = ("plain-detector", "ivr-detector")


def run_case(name: str, folder: Path, seed: int) -> dict[str, float]:
    """Return a classifier's accuracy on the discs, before and after reasoning, or an AP."""
    case = CLASSIFIERS.get(name, Case("far", {}))
    data, work_dir = folder / case.task, folder / name
    if not data.exists():
        write_task(data, case.task, seed)
    file = "faster_rcnn_ivr_scenes.py" if name in DETECTORS else "ivr_scenes.py"
    quiet = {"randomness.seed": seed, "log_level": "ERROR", "val_cfg.loss": False}
    cfg = load_config(CONFIGS / file, case.options | quiet)
    if name == "plain-detector":
        del cfg.model.roi_head.reasoning, cfg.model.roi_head.context_size
        cfg.model.roi_head.type = "mmvisreason.BatchedRoIHead"
    if case.graph:
        cfg.knowledge_graph = str(folder / f"{case.graph}.json")
        write_graph(cfg.knowledge_graph, sign_graph(case.graph == "true"))
    metrics = apis.train(cfg, data_root=data, work_dir=work_dir, validate=name in DETECTORS)
    if name in DETECTORS:
        discs = sum(metrics[f"coco/bbox_mAP/{disc}"] for disc in DISCS) / len(DISCS)
        return {"AP of the discs": discs, "AP": metrics["coco/bbox_mAP"]}

    weights, out = work_dir / f"epoch_{cfg.train_cfg.max_epochs}.pth", work_dir / "predictions.pkl"
    apis.test(cfg, weights, data_root=data, work_dir=work_dir, out=out, plots=False)
    found = [image["pred_instances"] for image in pickle.loads(out.read_bytes())]
    truth, scores = (torch.cat([own[key] for own in found]) for key in ("truth", "probabilities"))
    right = (scores.argmax(2) == truth[:, None])[truth < len(DISCS)].double().mean(0).tolist()
    return {"baseline": right[0], "final": right[-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CLASSIFIERS, *DETECTORS])
    parser.add_argument("--seed", type=int, default=0, help="of the scenes and of the runs")
    parser.add_argument("--work-dir", type=Path, help="keep the scenes and the runs here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.cases:
            scores = run_case(name, args.work_dir or Path(scratch), args.seed)
            figures = ", ".join(f"{key} {value:.1%}" for key, value in scores.items())
            print(f"{name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
