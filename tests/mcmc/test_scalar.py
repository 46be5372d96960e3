import numpy as np
import pytest
from scipy import stats

from pymc_mrf.mcmc.scalar import Independent, RandomWalk

TARGET = stats.loggamma(2)


@pytest.mark.parametrize(
    "mover", [RandomWalk(1.5), Independent(0.9, 0.7), Independent(0.9, 0.7, antithetic=True)]
)
def test_a_proposal_leaves_a_skewed_target_invariant(mover):
    rng = np.random.default_rng(0)
    start = TARGET.rvs(20_000, random_state=rng)
    proposed, hastings = np.array([mover.propose(value, rng) for value in start]).T
    log_ratio = TARGET.logpdf(proposed) - TARGET.logpdf(start) + hastings
    accepted = np.log(rng.random(start.size)) < log_ratio
    assert accepted.mean() > 0.3
    assert stats.kstest(np.where(accepted, proposed, start), TARGET.cdf).pvalue > 1e-3
