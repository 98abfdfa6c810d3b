"""The reward and the policy gradient. T glimpses take A = T − 1 actions."""

import torch
from torch import Tensor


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
