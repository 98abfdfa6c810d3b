"""Recurrent attention: RAM (arXiv 1406.6247), and VSRAM, which also chooses each glimpse's size."""

from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from mmpretrain.models import ImageClassifier
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmvisreason.errors import InputError
from mmvisreason.models.vsram.cores import CORES, State
from mmvisreason.models.vsram.glimpse_explanation import GlimpseExplanation
from mmvisreason.models.vsram.policy import Action, Policy
from mmvisreason.models.vsram.sensor import Sensor, to_boxes
from mmvisreason.ops.transfer import upload
from mmvisreason.registry import MODELS

_PLACE_CHANNELS = 128


class Episodes(NamedTuple):
    """What N episodes of T steps saw and did. An image's episodes are adjacent."""

    glimpses: Tensor  # (N, T, 3): x, y and side.
    states: Tensor  # (N, T, channels), after each glimpse.
    actions: list[Action]  # T − 1: action t chose glimpse t + 1.


@MODELS.register_module()
class VSRAM(ImageClassifier):
    """Classify from a sequence of glimpses. The backbone reads each, and the head the last state.

    Args:
        head: A ``LinearClsHead``, whose ``in_channels`` is the core's width.
        feature_channels: The length of the vector that the backbone and the neck make of a glimpse.
        sensor, policy: The arguments of ``Sensor`` and ``Policy``.
        steps: The number of glimpses.
        first_side: The side of the first, which lies at the centre. 1 is the whole image.
        core: lstm, or relu for RAM's plain recurrence.
        episodes: How many sequences to draw for each training image.
        every_step: Average the cross-entropy over all steps, and not only take the last.
    """

    width_key = "feature_channels"
    explanation_type = GlimpseExplanation

    def __init__(
        self,
        backbone: dict,
        head: dict,
        feature_channels: int,
        sensor: dict,
        neck: dict | None = None,
        policy: dict | None = None,
        steps: int = 3,
        first_side: float = 1.0,
        core: str = "lstm",
        episodes: int = 1,
        every_step: bool = False,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(backbone, neck, head, None, None, data_preprocessor, init_cfg)
        for sound, fix in [
            (
                all(type(count) is int and count >= 1 for count in (steps, episodes)),
                f"{steps=} and {episodes=} must be whole numbers above 0",
            ),
            (0 < first_side <= 1, f"{first_side=} must be above 0 and at most 1"),
            (core in CORES, f"{core=} must be one of {list(CORES)}"),
            (
                not getattr(self.data_preprocessor, "batch_augments", None),
                "the reward needs one label an image, so remove `batch_augments`",
            ),
        ]:
            if not sound:
                raise InputError(f"VSRAM: {fix}.")
        self.steps, self.first_side = steps, first_side
        self.episodes, self.every_step = episodes, every_step
        self.feature_channels = feature_channels
        self.sensor = Sensor(**sensor)
        self.place = nn.Sequential(nn.Linear(3, _PLACE_CHANNELS), nn.ReLU())
        self.core = CORES[core](feature_channels + _PLACE_CHANNELS, self.head.in_channels)
        self.policy = Policy(self.head.in_channels, steps - 1, **policy or {})

    def train(self, mode: bool = True) -> Self:
        """Set the mode. At native size, batch norms keep to their running statistics.

        Each size is a batch of its own, which may hold a single image.
        """
        super().train(mode)
        if self.sensor.native_step:
            for module in self.backbone.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()
        return self

    def _extract(self, crops: Tensor) -> Tensor:
        x = super().extract_feat(crops)[-1]
        if x.shape[1:] != (self.feature_channels,):
            raise InputError(
                f"VSRAM: a glimpse's features are {tuple(x.shape[1:])}. Pool them to a vector in "
                f"model.neck, and set model.feature_channels={x.shape[1]}."
            )
        return x

    def _step(self, images: Tensor, glimpses: Tensor, largest: float, state: State | None) -> State:
        features = self.sensor.read(
            self._extract, images, glimpses.view(len(images), -1, 3), largest
        )
        return self.core(torch.cat([features, self.place(glimpses)], 1), state)

    def look(self, images: Tensor, episodes: int = 1) -> Episodes:
        """Run ``episodes`` episodes on each of the (N, C, H, W) ``images``."""
        first = self.sensor.snap(F.pad(images.new_full((len(images), 1), self.first_side), (2, 0)))
        state = self._step(images, first, self.first_side, None)  # Once for all the episodes.
        state = tuple(part.repeat_interleave(episodes, 0) for part in state)
        glimpses, states, actions = [first.repeat_interleave(episodes, 0)], [state[0]], []
        for index in range(self.steps - 1):
            actions.append(self.policy(state[0], index))
            glimpses.append(self.sensor.snap(self.policy.glimpse(actions[-1])))
            state = self._step(images, glimpses[-1], self.policy.largest, state)
            states.append(state[0])
        return Episodes(torch.stack(glimpses, 1), torch.stack(states, 1), actions)

    def extract_feat(self, inputs: Tensor, stage: str = "neck") -> Any:
        """Return the (N, channels) last state: bare as ``pre_logits``, and otherwise in a tuple."""
        state = self.look(inputs).states[:, -1]
        return state if stage == "pre_logits" else (state,)

    def loss(self, inputs: Tensor, data_samples: list[DataSample] | Tensor) -> dict[str, Tensor]:
        """Return the losses, with the top-1, return and chosen area of the sampled episodes.

        ``data_samples`` may be the (N,) labels themselves, as ``PackLabel`` leaves them.
        """
        if not isinstance(data_samples, Tensor):
            data_samples = torch.cat([sample.gt_label for sample in data_samples])
        labels = upload(data_samples, inputs.device).repeat_interleave(self.episodes)
        glimpses, states, actions = self.look(inputs, self.episodes)
        logits = self.head((states if self.every_step else states[:, -1:],)).float()
        correct, sides = logits[:, -1].argmax(1) == labels, glimpses[:, 1:, 2]
        targets = labels.repeat_interleave(logits.shape[1])
        return dict(
            loss_cls=self.head.loss_module(logits.flatten(0, 1), targets),
            **self.policy.loss(actions, sides, correct),
            top1=correct.float().mean() * 100,
            area=(sides if actions else glimpses[..., 2]).square().mean(),
        )

    def predict(
        self, inputs: Tensor, data_samples: list[DataSample] | None = None
    ) -> list[DataSample]:
        """Also give each sample its (T, 3) ``glimpses``."""
        glimpses, states, _ = self.look(inputs)
        samples = self.head.predict((states[:, -1],), data_samples)
        for sample, seen in zip(samples, glimpses, strict=True):
            sample.glimpses = seen
        return samples

    @torch.no_grad()
    def explain(
        self, inputs: Tensor, data_samples: list[DataSample] | None = None
    ) -> dict[str, Tensor]:
        """Say where the T glimpses at preprocessed (N, C, H, W) ``inputs`` fell.

        Returns:
            scores: (N, classes), the prediction.
            boxes: (N, T, 4), x1, y1, x2, y2 in the pixels of ``inputs``. They may overhang it. Of
                a retina, this is the innermost square.
            step_scores: (N, T, classes), the probabilities after each glimpse. Those before the
                last are trained only under ``every_step``.
        """
        glimpses, states, _ = self.look(inputs)
        scores = self.head((states,)).float().softmax(2)
        boxes = to_boxes(glimpses, *inputs.shape[2:])
        return dict(scores=scores[:, -1], boxes=boxes, step_scores=scores)
