import numpy as np
import pytest
from scipy import stats

from pymc_mrf.mcmc.scalar import Independent, Quantiles, RandomWalk

TARGET = stats.loggamma(2)
GRID = np.linspace(-5, 4, 19)
ROUGH = Quantiles(GRID, stats.t(5, 0.8).logpdf(GRID)[None])


@pytest.mark.parametrize(
    "mover",
    [
        RandomWalk(1.5),
        Independent(0.9, 0.7),
        Independent(0.9, 0.7, antithetic=True),
        Independent(quantiles=ROUGH),
        Independent(quantiles=ROUGH, antithetic=True),
    ],
)
def test_a_proposal_leaves_a_skewed_target_invariant(mover):
    rng = np.random.default_rng(0)
    start = TARGET.rvs(20_000, random_state=rng)
    proposed, hastings = np.array([mover.propose(value, rng) for value in start]).T
    log_ratio = TARGET.logpdf(proposed) - TARGET.logpdf(start) + hastings
    accepted = np.log(rng.random(start.size)) < log_ratio
    assert accepted.mean() > 0.3
    assert stats.kstest(np.where(accepted, proposed, start), TARGET.cdf).pvalue > 1e-3


def test_quantiles_follow_the_density_and_invert_beyond_their_knots():
    quantiles, scores = Quantiles(GRID, TARGET.logpdf(GRID)[None]), np.linspace(-6.03, 6, 41)
    values = np.array([quantiles.value(score)[0] for score in scores])
    np.testing.assert_allclose([quantiles.score(value)[0] for value in values], scores)
    np.testing.assert_allclose(TARGET.cdf(values), stats.norm.cdf(scores), atol=0.002)


@pytest.mark.parametrize("antithetic", [False, True])
def test_a_correlated_pair_of_proposals_leaves_its_target_invariant(antithetic):
    rng, first = np.random.default_rng(0), Independent(quantiles=ROUGH, antithetic=antithetic)
    first.correlation, second = 0.5, Independent(quantiles=ROUGH)
    start = TARGET.rvs((20_000, 2), random_state=rng)
    drawn = np.array([first.propose_with(second, *pair, rng) for pair in start.tolist()])
    log_ratio = (TARGET.logpdf(drawn[:, :2]) - TARGET.logpdf(start)).sum(axis=1) + drawn[:, 2]
    accepted = np.log(rng.random(len(start))) < log_ratio
    ends = np.where(accepted[:, None], drawn[:, :2], start)
    assert accepted.mean() > 0.25
    assert stats.kstest(ends.ravel(), TARGET.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(ends.T)[0, 1]) < 4 / np.sqrt(len(ends))
