"""Run an mmdet config under mmdet's own runner: ``stock.py train|test CONFIG [KEY=VALUE ...]``.

Of mmvisreason, only the repairs that let mmdet load at all take part.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mmvisreason  # noqa: F401

# isort: split
import torch
from mmengine import Config, DictAction
from mmengine.optim import OptimWrapper
from mmengine.runner import CheckpointLoader, Runner


class CpuAutocast(OptimWrapper):
    """What ``--amp`` would be on a CPU, which MMEngine's ``AmpOptimWrapper`` refuses."""

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


@CheckpointLoader.register_scheme("hf://")
def _load_from_hub(source: str, map_location: object = None) -> dict:
    """Let stock start from the very file that ours starts from."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    return load_file(hf_hub_download(source.removeprefix("hf://"), "model.safetensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["train", "test"])
    parser.add_argument("config")
    parser.add_argument("options", nargs="*", action=DictAction)
    parser.add_argument("--amp", action="store_true", help="fp16 on a GPU, bf16 on a CPU")
    args = parser.parse_args()
    cfg = Config.fromfile(args.config)
    cfg.merge_from_dict(args.options)
    if args.amp:
        on_gpu = torch.cuda.is_available()
        cfg.optim_wrapper.type = "AmpOptimWrapper" if on_gpu else "__main__.CpuAutocast"
    runner = Runner.from_cfg(cfg)
    getattr(runner, args.mode)()
    scores = {
        key.partition("/")[2]: history.current()
        for key, history in runner.message_hub.log_scalars.items()
        if "/coco/" in key
    }
    Path(cfg.work_dir, "metrics.json").write_text(json.dumps(scores, default=float))


if __name__ == "__main__":
    main()
