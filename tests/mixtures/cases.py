"""Chains of the bare kernels, exact answers for six points, and comparisons within error."""

from functools import cache

import numpy as np
from scipy import stats
from scipy.special import gammaln

from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mixtures.moves.state import Mixture, set_prior
from pymc_mrf.mixtures.moves.sweep import Variables, adopt
from tests.checks import Z_LIMIT, effective_size

SIX = np.array([-2.1, -1.7, -0.2, 0.3, 1.9, 3.4])
LOCATION, SPREAD, SHAPE = 0.5, 2.0, 2.5
RATE_PRIOR, CONCENTRATION_PRIOR = (3.0, 4.0), (3.0, 2.5)
K_WEIGHTS = np.array([3.0, 1, 2, 0.5, 1, 2])


class Chain:
    """A finite mixture under `weights` for k, or a process if there are none."""

    def __init__(self, x, weights=None, concentration=None, half=0.0, seed=1):
        self.is_process, self.rng = weights is None, np.random.default_rng(seed)
        cap, ones = 70 if weights is None else len(weights), np.ones(len(x))
        self.state = Mixture.on(x, half * ones, ones, 0, cap, self.is_process, self.rng)
        self.state.hyperprior[:] = RATE_PRIOR, (0, 0) if concentration else CONCENTRATION_PRIOR
        if not self.is_process:
            with np.errstate(divide="ignore"):
                self.state.set_count_prior(np.log(weights), concentration)
        shares, means = np.ones(cap - self.is_process), np.resize(x, cap)
        k, occupied = np.array([cap]), np.zeros(1, int)
        self.now = Variables(k, shares, means, np.ones(cap), np.ones(1), np.ones(1), occupied)
        self.m, self.v = pack(self.state), pack(self.now)
        self.adopt(concentration or 1.0, 1.0)

    def adopt(self, concentration, rate):
        set_prior(self.m, concentration, LOCATION, SPREAD, SHAPE, rate)
        adopt(self.m, self.v)


def partitions(size):
    """Return every partition, as labels in order of first appearance."""
    found = [[0]]
    for _ in range(size - 1):
        found = [[*labels, new] for labels in found for new in range(max(labels) + 2)]
    return np.array(found)


@cache
def evidence_of_partitions():
    """Return the density of `SIX` given each partition, by quadrature over precisions and rate."""
    precision, rate = np.geomspace(1e-4, 1e4, 400), np.geomspace(1e-3, 1e2, 200)
    given_rate = stats.gamma.pdf(precision[:, None], SHAPE, scale=1 / rate) * precision[:, None]
    given_rate /= given_rate.sum(axis=0)
    rate_weights = stats.gamma.pdf(rate, RATE_PRIOR[0], scale=1 / RATE_PRIOR[1]) * rate

    @cache
    def cluster(members):
        x, n = SIX[list(members)], len(members)
        within = (precision / (2 * np.pi)) ** ((n - 1) / 2) * np.exp(-precision * n * x.var() / 2)
        between = stats.norm.pdf(x.mean(), LOCATION, np.sqrt(SPREAD**2 + 1 / (n * precision)))
        return within * between / np.sqrt(n) @ given_rate

    def whole(labels):
        each = [cluster(tuple(np.flatnonzero(labels == j))) for j in range(labels.max() + 1)]
        return np.prod(each, axis=0) @ rate_weights

    return np.array([whole(labels) for labels in partitions(6)])


def process_prior(sizes, c):
    return np.exp(len(sizes) * np.log(c) + gammaln(sizes).sum() + gammaln(c) - gammaln(c + 6))


def finite_prior(sizes, k, delta):
    ways = np.prod(k - np.arange(len(sizes)))
    each = gammaln(sizes + delta).sum() - len(sizes) * gammaln(delta)
    return ways * np.exp(each + gammaln(k * delta) - gammaln(k * delta + 6))


def partition_posterior(prior):
    weights = evidence_of_partitions() * [prior(np.bincount(labels)) for labels in partitions(6)]
    return weights / weights.sum()


def assert_frequencies(happened, exact, slack=0.0):
    """Check that each column of one chain's events holds as often as `exact` says."""
    possible = exact > 0
    assert not happened[:, ~possible].any()
    happened, exact = happened[:, possible], exact[possible]
    size = np.median(effective_size(happened[:, happened.std(axis=0) > 0]))
    size = np.minimum(
        size, [effective_size(c[:, None])[0] if c.std() else size for c in happened.T]
    )
    assert size.min() > 200
    error = np.sqrt(exact * (1 - exact) / size) + 1 / size
    assert np.max((np.abs(happened.mean(axis=0) - exact) - slack) / error) < Z_LIMIT


def assert_same_means(first, second):
    """Check that the columns of two chains agree in their means."""
    errors = [c.std(axis=0) / np.sqrt(effective_size(c)) for c in (first, second)]
    z = (first.mean(axis=0) - second.mean(axis=0)) / np.hypot(*errors)
    assert np.abs(z).max() < Z_LIMIT, z.round(1)
    assert min(effective_size(first).min(), effective_size(second).min()) > 50
