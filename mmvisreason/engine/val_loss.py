"""The loss on the validation set, the same on any number of ranks."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.dataset import Compose
from torch import nn

from mmvisreason.engine.loaders import derive_seed, loader_like, seed_all
from mmvisreason.engine.precision import float32_for
from mmvisreason.launch.group import from_all
from mmvisreason.launch.signals import shielded_batches
from mmvisreason.models.acceleration import accelerated

_MIXING = ("batch_augments", "to_onehot")  # Of a preprocessor. The first turns the second on.


@contextmanager
def keeping_buffers(network: nn.Module) -> Iterator[None]:
    """Undo what forward passes do to running statistics."""
    before = {name: buffer.clone() for name, buffer in network.named_buffers()}
    yield
    for name, buffer in network.named_buffers():
        if name in before:
            buffer.copy_(before[name])


@contextmanager
def _as_for_a_loss(network: Any) -> Iterator[None]:
    """Keep the layers in evaluation mode, and mix no samples."""
    preprocessor = network.data_preprocessor
    mixes = getattr(preprocessor, "batch_augments", None)
    mixing = {
        key: getattr(preprocessor, key) for key in _MIXING if mixes and hasattr(preprocessor, key)
    }
    for key in mixing:
        setattr(preprocessor, key, None)
    network.training = True  # Detectors such as DINO make their loss's inputs only then.
    with keeping_buffers(network):
        yield
    network.training = False
    for key, value in mixing.items():
        setattr(preprocessor, key, value)


class ValLoss:
    """A pass of its own over ``loader``'s data set, through ``pipeline`` if one is given.

    Each batch and its random numbers depend only on its place in the data set, so two validations
    differ by their weights alone.
    """

    def __init__(self, runner: Any, loader: Any, pipeline: Sequence[dict] | None) -> None:
        self.runner, dataset = runner, loader.dataset
        if pipeline is not None:
            dataset = copy.copy(dataset)
            dataset.pipeline = Compose(pipeline)
        samples, size = range(len(dataset)), loader.batch_sampler.batch_size
        self.batches = [samples[start : start + size] for start in samples[::size]]
        # Some losses average over the ranks, so one that has run out of batches repeats one.
        rounds = -(-len(self.batches) // runner.world_size)
        dealt = range(runner.rank, rounds * runner.world_size, runner.world_size)
        self.places = [place % len(self.batches) for place in dealt]
        seeded = [(derive_seed(place), list(self.batches[place])) for place in self.places]
        self.loader = loader_like(loader, dataset, seeded, persistent=False)

    def _terms(self, batch: Any) -> dict[str, float] | str:
        """Return a batch's losses, or why the model has none outside training."""
        network = self.runner.network
        try:
            losses = network._run_forward(network.data_preprocessor(batch, True), mode="loss")
            parsed = network.parse_losses(losses)[1]
        except Exception as error:  # Any model of mmdet's may come here, and must train on.
            return repr(error)
        terms = {key: value.float() for key, value in parsed.items() if "loss" in key}
        return dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))

    def measure(self, batches: int | None = None) -> dict[str, float]:
        """Return each term's mean over the samples, or over each rank's first ``batches``."""
        own = {}
        network = self.runner.network
        with _as_for_a_loss(network), float32_for("fp32"), accelerated(network):
            loaded = shielded_batches(self.loader)
            for place, batch in zip(self.places[:batches], loaded, strict=False):
                seed_all(derive_seed(place))
                own[place] = self._terms(batch)
                self.runner.call_hook("after_val_loss_iter")
        terms: dict[int, Any] = {at: found for part in from_all(own) for at, found in part.items()}
        if fault := next((found for found in terms.values() if isinstance(found, str)), None):
            self.runner.logger.warning(
                f"No validation loss, as the model raised {fault}. `val_cfg.loss=False` skips it."
            )
            return {}
        total = sum(len(self.batches[place]) for place in terms)
        means: dict[str, float] = {}
        for place in sorted(terms):
            for key, value in terms[place].items():
                share = value * len(self.batches[place]) / total
                means[f"val/{key}"] = means.get(f"val/{key}", 0) + share
        return means
