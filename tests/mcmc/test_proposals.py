import numpy as np
import pytest
from scipy import stats

from pymc_mrf.mcmc.proposals import JointProposal
from tests.checks import assert_follows

SKEWED = stats.loggamma(0.7)


def log_density(value):
    return SKEWED.logpdf(value[0]) + stats.norm.logpdf(value[1:] - value[0]).sum()


@pytest.mark.parametrize("tabulated", [False, True])
@pytest.mark.parametrize("overshoot", [0, 0.6])
@pytest.mark.parametrize("size", [1, 2])
def test_a_jump_keeps_exact_draws_exact(size, overshoot, tabulated):
    rng = np.random.default_rng(1)
    first = SKEWED.rvs(2500, random_state=rng)
    draws = np.column_stack([first, first + rng.normal(size=first.size)])[:, :size]
    proposal = JointProposal(size, overshoot=overshoot, seen=list(draws[:100]))
    proposal.refit()
    if tabulated:
        proposal.tabulate(lambda value: [log_density(value), 5 + log_density(value + 0.1)])
    accepted = 0
    for value in draws:
        new, log_ratio = proposal.jump(value, rng)
        if -rng.exponential() < log_ratio + log_density(new) - log_density(value):
            value[:], accepted = new, accepted + 1
    assert accepted > (0.9 if tabulated else 0.5) * len(draws)
    assert_follows(draws[:, 0], SKEWED)
    if size > 1:
        assert_follows(draws[:, 1] - draws[:, 0], stats.norm())
