import pytest
import torch
from torch.distributions import Normal

from mmvisreason.errors import InputError
from mmvisreason.models.vsram.policy import Policy, discounted_returns


def test_the_returns_of_a_right_and_a_wrong_episode():
    sides = torch.tensor([[0.5, 1.0]] * 2)
    with torch.autocast("cpu"):
        returns = discounted_returns(torch.tensor([True, False]), sides, 0.1, 0.9)
    torch.testing.assert_close(returns, torch.tensor([[-0.0575, -0.05], [-0.9, -1.0]]))


def test_at_the_greatest_cost_allowed_right_still_beats_wrong():
    limit = 0.9**3
    with pytest.raises(InputError, match="area_cost"):
        Policy(1, 4, area_cost=limit, discount=0.9)
    right, wrong = discounted_returns(torch.tensor([True, False]), torch.ones(2, 4), limit, 0.9)
    assert (right > wrong).all()


@pytest.mark.parametrize("baseline", [0.0, -0.5])
def test_reinforce_gives_the_analytic_gradient(baseline):
    """The answer is right where x > 0.8, and noise often carries x and the side past the clip."""
    torch.manual_seed(0)
    std, cost = 0.5, 0.8
    policy = Policy(1, 1, sides=(0.2, 1.0), std=std, area_cost=cost)
    policy.choose.bias.data = torch.tensor([0.9, -0.3, 0.6])
    policy.baseline.bias.data.fill_(baseline)
    action = policy(torch.zeros(400_000, 1), 0)
    glimpses = policy.glimpse(action)
    policy.loss([action], glimpses[:, 2:], glimpses[:, 0] > 0.8)["loss_policy"].backward()

    bias = policy.choose.bias.detach().requires_grad_()
    x, _, size = (Normal(mean, std) for mean in bias.tanh())
    right, u = 1 - x.cdf(torch.tensor(0.8)), torch.linspace(-5, 5, 4001)
    area = torch.trapezoid(size.log_prob(u).exp() * (0.6 + 0.4 * u.clamp(-1, 1)) ** 2, u)
    (right * cost * area + 1 - right).backward()
    assert bias.grad[[0, 2]].abs().min() > 0.05
    torch.testing.assert_close(policy.choose.bias.grad, bias.grad, atol=0.004, rtol=0)


def test_an_untrained_policy_goes_round_its_circle_at_the_middle_size():
    policy = Policy(1, 4, sides=(0.2, 0.6), spread=0.1).eval()
    glimpses = torch.cat([policy.glimpse(policy(torch.ones(1, 1), index)) for index in range(4)])
    expected = [[0, -0.1, 0.4], [0.1, 0, 0.4], [0, 0.1, 0.4], [-0.1, 0, 0.4]]
    torch.testing.assert_close(glimpses, torch.tensor(expected), atol=1e-3, rtol=0)


def test_a_larger_area_cost_lowers_the_area():
    """A glimpse holds the answer with a chance equal to its side: the best is 1 / √(3 cost)."""
    sides = []
    for cost in (0.0, 0.5, 0.9):
        torch.manual_seed(0)
        policy, state = Policy(1, 1, std=0.1, area_cost=cost), torch.zeros(2048, 1)
        optimizer = torch.optim.Adam(policy.parameters(), 0.05)
        for _ in range(120):
            action = policy(state, 0)
            side = policy.glimpse(action)[:, 2:]
            terms = policy.loss([action], side, torch.rand(len(state)) < side[:, 0])
            optimizer.zero_grad()
            (terms["loss_policy"] + terms["loss_baseline"]).backward()
            optimizer.step()
        sides.append(policy.glimpse(policy.eval()(state, 0))[0, 2].item())
    assert sides == pytest.approx([1, 1.5**-0.5, 2.7**-0.5], abs=0.07)
