"""Test densities, and the kernel estimates to compare with."""

import warnings
from dataclasses import dataclass

import arviz as az
import numpy as np
from KDEpy.bw_selection import improved_sheather_jones, silvermans_rule
from scipy import stats
from scipy.special import ndtr


@dataclass
class Truth:
    """A mixture of SciPy distributions."""

    weights: list
    parts: list

    @classmethod
    def of(cls, distribution):
        return cls([1], [distribution])

    @classmethod
    def normal(cls, weights, means, sds):
        weights, means, sds = np.broadcast_arrays(weights, means, sds)
        return cls(weights, [stats.norm(mean, sd) for mean, sd in zip(means, sds, strict=True)])

    @property
    def support(self):
        ends = np.array([part.support() for part in self.parts])
        return ends.min(), ends.max()

    def pdf(self, x):
        return sum(w * part.pdf(x) for w, part in zip(self.weights, self.parts, strict=True))

    def cdf(self, x):
        return sum(w * part.cdf(x) for w, part in zip(self.weights, self.parts, strict=True))

    def sample(self, n, rng):
        counts = rng.multinomial(n, self.weights)
        return np.concatenate(
            [p.rvs(c, random_state=rng) for p, c in zip(self.parts, counts, strict=True)]
        )

    def grid(self, size=1200):
        """Return points for integration: dense in the bulk, and reaching far into open tails."""
        quartiles = np.array([part.ppf([0.25, 0.75]) for part in self.parts])
        middle, scale = quartiles.mean(), np.diff(quartiles).mean()
        ends = np.array([part.ppf([1e-4, 1 - 1e-4]) for part in self.parts])
        ends = np.clip([ends.min() - 3 * scale, ends.max() + 3 * scale], *self.support)
        along = np.linspace(*np.arcsinh((ends - middle) / scale), size + 2)[1:-1]
        return middle + scale * np.sinh(along)

    def bulk(self, size=90):
        """Return evenly spaced quantiles from 5% to 95%."""
        grid = self.grid()
        return np.interp(np.linspace(0.05, 0.95, size), self.cdf(grid), grid)


_shrinking = (2 / 3) ** np.arange(8)

# "MW" are the first ten normal mixtures of Marron and Wand (1992).
TUNED_ON = {
    "MW1 Gaussian": Truth.normal([1], 0, 1),
    "MW2 skewed": Truth.normal([0.2, 0.2, 0.6], [0, 1 / 2, 13 / 12], [1, 2 / 3, 5 / 9]),
    "MW3 strongly skewed": Truth.normal(1 / 8, 3 * (_shrinking - 1), _shrinking),
    "MW4 kurtotic": Truth.normal([2 / 3, 1 / 3], 0, [1, 0.1]),
    "MW5 outlier": Truth.normal([0.1, 0.9], 0, [1, 0.1]),
    "MW6 bimodal": Truth.normal(0.5, [-1, 1], 2 / 3),
    "MW7 separated": Truth.normal(0.5, [-1.5, 1.5], 0.5),
    "MW8 skewed bimodal": Truth.normal([0.75, 0.25], [0, 1.5], [1, 1 / 3]),
    "MW9 trimodal": Truth.normal([0.45, 0.45, 0.1], [-1.2, 1.2, 0], [0.6, 0.6, 0.25]),
    "MW10 claw": Truth.normal([0.5, *[0.1] * 5], [0, -1, -0.5, 0, 0.5, 1], [1, *[0.1] * 5]),
    "uniform": Truth.of(stats.uniform()),
    "exponential": Truth.of(stats.expon()),
    "beta(2, 5)": Truth.of(stats.beta(2, 5)),
    "lognormal": Truth.of(stats.lognorm(1)),
    "Student t(3)": Truth.of(stats.t(3)),
    "Laplace": Truth.of(stats.laplace()),
}
HELD_OUT = {
    "half-normal": Truth.of(stats.halfnorm()),
    "triangular": Truth.of(stats.triang(0.3)),
    "gamma(3)": Truth.of(stats.gamma(3)),
    "Gumbel": Truth.of(stats.gumbel_r()),
    "logistic": Truth.of(stats.logistic()),
    "Cauchy": Truth.of(stats.cauchy()),
    "Pareto(2)": Truth.of(stats.pareto(2)),
    "two gammas": Truth([0.6, 0.4], [stats.gamma(2), stats.gamma(40, scale=0.2)]),
}


def _arviz(x):
    return float(np.asarray(az.kde(x)[2]))


def _kdepy(x):
    try:
        return improved_sheather_jones(x[:, None])
    except ValueError:  # its root search fails on some small samples
        return silvermans_rule(x[:, None])


def _scipy(x):
    return float(np.sqrt(stats.gaussian_kde(x).covariance[0, 0]))


BANDWIDTHS = {"ArviZ": _arviz, "KDEpy ISJ": _kdepy, "SciPy": _scipy}


class KernelEstimate:
    """A peer at its best: its own bandwidth, exact sums, and reflection at the known bounds."""

    def __init__(self, peer, x, support):
        with warnings.catch_warnings(action="ignore"):
            self.bandwidth = BANDWIDTHS[peer](x)
        self.centres = np.concatenate([x, *(2 * end - x for end in support if np.isfinite(end))])
        self.total = np.ptp(self._sum(ndtr, np.array(support, float)))

    def _sum(self, kernel, x):
        return kernel((x[:, None] - self.centres) / self.bandwidth).sum(axis=1)

    def pdf(self, x):
        return (
            self._sum(lambda z: np.exp(-(z**2) / 2), x)
            / np.sqrt(2 * np.pi)
            / self.bandwidth
            / self.total
        )

    def probability(self, lower, upper):
        """Return each interval's probability, through the tail that keeps its digits."""
        a, b = ((end[:, None] - self.centres) / self.bandwidth for end in (lower, upper))
        return np.where(a > 0, ndtr(-a) - ndtr(-b), ndtr(b) - ndtr(a)).sum(axis=1) / self.total


def squared_error(estimate, truth):
    grid = truth.grid()
    return np.trapezoid((estimate.pdf(grid) - truth.pdf(grid)) ** 2, grid)
