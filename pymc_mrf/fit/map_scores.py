"""Each region's log likelihood in each draw, for leave-one-out cross-validation.

A region's own effect follows its count so closely that importance sampling cannot take the count
out again. Where the model allows, the effect is therefore integrated out first.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import gammaln, logsumexp, wrightomega

from pymc_mrf.domains.count_ranges import log_chance
from pymc_mrf.fit.map_data import MapData

NODES, WEIGHTS = hermegauss(11)
MAX_SUMMED = 20
EVEN_NODES = np.linspace(-7, 7, 141)

Conditional = Callable[[xr.Dataset], tuple[np.ndarray, np.ndarray]]


def log_likelihood(posterior: xr.Dataset, data: MapData, given: Conditional | None) -> xr.Dataset:
    """Return the group `log_likelihood`, for the regions whose counts say anything.

    `given` returns the mean and sd of the log risks to integrate over, for one chain.
    """
    seen = data.informative
    ranges, expected = data.ranges[seen], data.expected[seen]
    terms = posterior["relative_risk"].isel(region=seen).copy()
    for chain, values in enumerate(terms.values):
        if given is None:
            values[:] = log_chance(ranges, expected * values)
            continue
        mean, sd = (moment[:, seen].T for moment in given(posterior.isel(chain=chain)))
        for i, (least, most) in enumerate(ranges):
            values[:, i] = log_mixed_chance(least, most, mean[i] + np.log(expected[i]), sd[i])
    return xr.Dataset({"counts": terms})


def log_mixed_chance(least: float, most: float, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Return the log probability of a range, for a Poisson count whose log mean is normal."""
    if most - least <= MAX_SUMMED:
        each = [_log_mixed_count(count, mean, sd) for count in np.arange(least, most + 1)]
        return np.asarray(np.logaddexp.reduce(each))
    terms = log_chance(np.array([least, most]), np.exp(mean + sd * EVEN_NODES[:, None]))
    log_weights = -(EVEN_NODES**2) / 2
    return np.asarray(logsumexp(terms.T + log_weights, axis=1) - logsumexp(log_weights))


def _log_mixed_count(count: float, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Gauss-Hermite quadrature around the integrand's mode, which has a closed form."""
    variance = sd**2
    gain = wrightomega(np.log(variance) + mean + count * variance)
    mode = mean + count * variance - gain
    rate, shrink = gain / variance, 1 / np.sqrt(1 + gain)
    step = NODES[:, None] * sd * shrink
    beyond_quadratic = rate * (np.expm1(step) - step - step**2 / 2)
    correction = WEIGHTS @ np.exp(-beyond_quadratic) / WEIGHTS.sum()
    peak = count * mode - rate - gammaln(count + 1) - (mode - mean) ** 2 / (2 * variance)
    return np.asarray(peak + np.log(shrink * correction))
