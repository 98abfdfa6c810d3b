"""Choose the next glimpse, and learn from how the episode ended. T glimpses take T − 1 actions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvisreason.errors import InputError


def discounted_returns(correct: Tensor, sides: Tensor, area_cost: float, discount: float) -> Tensor:
    """Return each action's (N, A) return, from (N,) ``correct`` and the (N, A) chosen ``sides``.

    A wrong answer costs 1 at the last action. A right one costs ``area_cost`` times the mean area,
    paid glimpse by glimpse.
    """
    actions, right = sides.shape[1], correct.to(sides.dtype)
    rewards = sides.square() * right[:, None] * (-area_cost / actions)
    rewards[:, -1] -= 1 - right
    index = torch.arange(actions, device=sides.device)
    weights = (discount ** (index - index[:, None]).to(sides.dtype)).triu()
    return (rewards[:, None] * weights).sum(2)  # A matrix product would be autocast.


def reinforce(means: Tensor, draws: Tensor, std: float, advantages: Tensor) -> Tensor:
    """Return a loss whose gradient estimates that of minus the expected return.

    Args:
        means, draws: (N, A, K), the Gaussians' means and the unclipped samples from them.
        advantages: (N, A), the returns less their baselines.
    """
    # The log-density without its constant. A draw that kept its gradient would cancel the mean's.
    log_density = ((draws.detach() - means) / std).square().sum(2) / -2
    return -(log_density * advantages.detach()).sum(1).mean()


class Action(NamedTuple):
    """One choice for each of N episodes, of K = 2 numbers for the centre and one for any side."""

    mean: Tensor  # (N, K)
    draw: Tensor  # (N, K), unclipped.
    baseline: Tensor  # (N,): the return that was expected before the draw.


class Policy(nn.Module):
    """A Gaussian over the next glimpse, and a baseline. Both are linear in the state, in float32.

    Args:
        actions: How many glimpses it chooses in an episode.
        sides: The least and the greatest side, as shares of the image's. One number fixes the
            side, as in RAM.
        std: The exploration noise, on actions from −1 to 1. Testing takes the mean.
        spread: An untrained policy goes round a circle of about this radius. At 0 it stays at the
            centre, where a short run can leave it if a glimpse there already tells much.
        area_cost, discount: The reward's λ and γ.
        weight: Of the REINFORCE loss.
        trains_core: Let that loss reach the state too, and so all that makes it.
        random: Look anywhere with equal chance, in testing too: the control for a learned policy.
    """

    offsets: Tensor

    def __init__(
        self,
        state_channels: int,
        actions: int,
        sides: float | Sequence[float] = (0.25, 1.0),
        std: float = 0.2,
        spread: float = 0.0,
        area_cost: float = 0.1,
        discount: float = 0.93,
        weight: float = 1.0,
        trains_core: bool = False,
        random: bool = False,
    ) -> None:
        super().__init__()
        bounds = list(sides) if isinstance(sides, Sequence) else [sides, sides]
        limit = discount ** max(actions - 1, 0)
        for sound, fix in [
            (
                len(bounds) == 2 and 0 < bounds[0] <= bounds[1] <= 1,
                f"{sides=} must be a number or a rising pair, above 0 and at most 1",
            ),
            (std > 0, f"{std=} must be above 0"),
            (0 < discount <= 1, f"{discount=} must be above 0 and at most 1"),
            (
                0 <= area_cost < limit,
                f"{area_cost=} must be from 0 to under {limit:.3g}, or a wrong answer could earn "
                "more than a right one",
            ),
        ]:
            if not sound:
                raise InputError(f"model.policy: {fix}.")
        self.smallest, self.largest = bounds
        self.std, self.area_cost, self.discount = std, area_cost, discount
        self.weight, self.trains_core = weight, trains_core
        self.numbers = 2 if self.smallest == self.largest else 3
        self.learns = actions > 0 and not random
        if self.learns:
            self.choose = nn.Linear(state_channels, self.numbers)
            self.baseline = nn.Linear(state_channels, 1)
            for parameter in self.parameters():
                nn.init.zeros_(parameter)
            angles = torch.arange(actions) * (2 * math.pi / actions)
            circle = spread * torch.stack([angles.sin(), -angles.cos()], 1)
            self.register_buffer("offsets", F.pad(circle, (0, self.numbers - 2)), persistent=False)

    def forward(self, state: Tensor, index: int) -> Action:
        """Take action number ``index``, from 0, on an (N, state_channels) state."""
        if not self.learns:
            draw = torch.rand(len(state), self.numbers, device=state.device) * 2 - 1
            return Action(draw, draw, draw.new_zeros(len(state)))
        with torch.autocast(state.device.type, enabled=False):
            state = state.to(self.choose.weight.dtype)
            mean = self.choose(state if self.trains_core else state.detach())
            mean = (mean + self.offsets[index]).tanh()
            draw = mean + self.std * torch.randn_like(mean) if self.training else mean
            return Action(mean, draw.detach(), self.baseline(state.detach()).squeeze(1))

    def glimpse(self, action: Action) -> Tensor:
        """Return the (N, 3) glimpses that ``action`` asks for."""
        draw = F.pad(action.draw.clamp(-1, 1), (0, 3 - self.numbers))
        side = self.smallest + (self.largest - self.smallest) * (draw[:, 2:] + 1) / 2
        return torch.cat([draw[:, :2], side], 1)

    def loss(self, actions: Sequence[Action], sides: Tensor, correct: Tensor) -> dict[str, Tensor]:
        """Judge A actions by the (N, A) ``sides`` that were read and the (N,) outcomes."""
        if not self.learns:
            return {}
        means, draws, baselines = (torch.stack(parts, 1) for parts in zip(*actions, strict=True))
        returns = discounted_returns(correct, sides, self.area_cost, self.discount)
        return dict(
            loss_policy=self.weight * reinforce(means, draws, self.std, returns - baselines),
            loss_baseline=F.mse_loss(baselines, returns),
            reward=returns[:, 0].mean(),
        )
