"""Normal mixtures, many at a time. As in `Curves`, results have a column for each."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit
from scipy.special import erf, ndtri

from pymc_mrf.domains import curves_summaries as summaries
from pymc_mrf.domains.curves import Closed, Distributions, quietly
from pymc_mrf.domains.curves_mixture import average

OUTLINE_POINTS = 300
LEAST_WEIGHT = 1e-14
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_compiled: Callable[[Any], Any] = njit(cache=True, error_model="numpy")


class NormalCurves(Distributions):
    """Each argument has a row for each mixture and a column for each component.

    >>> unit = NormalCurves(np.ones((1, 1)), np.zeros((1, 1)), np.ones((1, 1)))
    >>> unit.log_probability(np.array([100.0]), np.array([np.inf])).round(2)
    array([[-5005.52]])
    """

    knots = np.array([-np.inf, np.inf])

    def __init__(self, weight: np.ndarray, mean: np.ndarray, sigma: np.ndarray) -> None:
        self.weight, self.mean, self.sigma, self.size = weight, mean, sigma, len(weight)
        self.used = weight > LEAST_WEIGHT * weight.max(axis=1, keepdims=True)
        self._parts = np.column_stack([weight[self.used], mean[self.used], 1 / sigma[self.used]])
        self._ends = np.append(0, self.used.sum(axis=1).cumsum())

    def take(self, curves: Any) -> "NormalCurves":
        return NormalCurves(self.weight[curves], self.mean[curves], self.sigma[curves])

    @cached_property
    def mirrored(self) -> "NormalCurves":
        return NormalCurves(self.weight, -self.mean, self.sigma)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        x = np.array(x, float)
        return np.asarray(_table(self._parts, self._ends, x, x, True))

    def log_probability(
        self, lower: np.ndarray, upper: np.ndarray, closed: Closed = "right"
    ) -> np.ndarray:
        ends = np.array(lower, float), np.array(upper, float)
        return np.asarray(np.minimum(_table(self._parts, self._ends, *ends, False), 0))

    def _lower_quantile(self, probability: np.ndarray, curve: np.ndarray) -> np.ndarray:
        z = ndtri(probability)
        return np.asarray(_quantiles(self._parts, self._ends, probability, z, curve))


@average.register(NormalCurves)
class NormalAverage:
    """The equal mixture of normal mixtures, which is one mixture of all their components."""

    def __init__(self, curves: NormalCurves) -> None:
        columns = curves.weight / curves.size, curves.mean, curves.sigma
        self.curves = NormalCurves(*(column[curves.used][None] for column in columns))
        # Python sees Ctrl-C only between calls, so each is kept to about a tenth of a second.
        self._points_per_call = max(10_000_000 // self.curves.weight.size, 1)

    def _in_parts(self, function: Callable[..., np.ndarray], *points: np.ndarray) -> np.ndarray:
        cuts = range(self._points_per_call, points[0].size, self._points_per_call)
        parts = zip(*(np.split(values, cuts) for values in points), strict=True)
        return np.concatenate([function(*part).ravel() for part in parts])

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self._in_parts(self.curves.logpdf, x)

    @cached_property
    def _median(self) -> float:
        return float(self.quantile(np.array([0.5]), np.array([0.5]))[0])

    @quietly
    def log_tails(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low = x <= self._median
        ends = np.where(low, -np.inf, x), np.where(low, x, np.inf)
        lesser = self._in_parts(self.curves.log_probability, *ends)
        greater = np.log1p(-np.exp(lesser))
        return np.where(low, lesser, greater), np.where(low, greater, lesser)

    def quantile(self, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        return self._in_parts(self.curves.quantile, below, above, np.zeros(below.size, int))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        own = self.curves
        chosen = rng.choice(own.weight.size, count, p=own.weight[0] / own.weight.sum())
        return rng.normal(own.mean[0, chosen], own.sigma[0, chosen])


@summaries.mean.register
def _mean(curves: NormalCurves) -> np.ndarray:
    origin = curves.mean.flat[curves.weight.argmax()]
    return np.asarray(origin + np.sum(curves.weight * (curves.mean - origin), axis=1))


@summaries.variance.register
def _variance(curves: NormalCurves) -> np.ndarray:
    between = (curves.mean - _mean(curves)[:, None]) ** 2
    return np.asarray(np.sum(curves.weight * (curves.sigma**2 + between), axis=1))


@summaries.mean_difference.register
def _mean_difference(curves: NormalCurves) -> np.ndarray:
    total = np.zeros(curves.size)
    for weight, mean, sigma in zip(curves.weight.T, curves.mean.T, curves.sigma.T, strict=True):
        spread = np.sqrt(2) * np.hypot(curves.sigma, sigma[:, None])
        z = (curves.mean - mean[:, None]) / spread
        distance = spread * (np.exp(-(z**2)) / np.sqrt(np.pi) + z * erf(z))
        total += weight * np.sum(curves.weight * distance, axis=1)
    return total


@summaries.outline.register
def _outline(curves: NormalCurves) -> tuple[np.ndarray, np.ndarray]:
    """Return points that crowd where the mass does and also cover its range, and the density."""
    weight, mean, sigma = (v[curves.used] for v in (curves.weight, curves.mean, curves.sigma))
    scattered = mean + sigma * np.random.default_rng(0).standard_normal((3, mean.size))
    levels = (np.arange(OUTLINE_POINTS) + 0.5) / OUTLINE_POINTS
    x = np.quantile(scattered.ravel(), levels, weights=np.tile(weight, 3), method="inverted_cdf")
    heaviest = mean[np.argsort(weight)[-OUTLINE_POINTS // 10 :]]
    x = np.unique(np.concatenate([x, heaviest, np.linspace(x[0], x[-1], OUTLINE_POINTS)]))
    return x, np.exp(np.concatenate([curves.logpdf(part) for part in np.array_split(x, 10)]))


@_compiled
def _tail(z: float, lift: float) -> float:
    """Return the normal probability beyond z, times exp(lift)."""
    if z < 30.0:
        return 0.5 * math.erfc(z / math.sqrt(2.0)) * (math.exp(lift) if lift else 1.0)
    if z * z > 2.0 * lift + 1400.0:
        return 0.0
    u = 1.0 / (z * z)
    series = 1.0 - u * (1.0 - 3.0 * u * (1.0 - 5.0 * u * (1.0 - 7.0 * u)))
    return math.exp(lift - 0.5 * z * z) * series / (z * _ROOT_TWO_PI)


@_compiled
def _lifted_sum(parts: np.ndarray, lower: float, upper: float, density: bool, lift: float) -> float:
    total = 0.0
    for j in range(len(parts)):
        weight, mean, inverse = parts[j, 0], parts[j, 1], parts[j, 2]
        near, far = (lower - mean) * inverse, (upper - mean) * inverse
        if density:
            fall = 0.5 * near * near - lift
            total += weight * inverse * math.exp(-fall) / _ROOT_TWO_PI if fall < 700.0 else 0.0
        else:
            near, far = (near, far) if near > -far else (-far, -near)
            total += weight * (_tail(near, lift) - _tail(far, lift))
    return total


@_compiled
def _log_sum(parts: np.ndarray, lower: float, upper: float, density: bool) -> float:
    """Return one mixture's log density at `lower`, or its log probability of an interval."""
    if math.isinf(lower) if density else lower >= upper:
        return -np.inf
    total = _lifted_sum(parts, lower, upper, density, 0.0)
    if total > 1e-200:
        return math.log(total)
    lift = np.inf
    for j in range(len(parts)):
        z = max(lower - parts[j, 1], parts[j, 1] - upper, 0.0) * parts[j, 2]
        lift = min(lift, 0.5 * z * z)
    total = _lifted_sum(parts, lower, upper, density, lift)
    return math.log(total) - lift if total > 0.0 and lift < np.inf else -np.inf


@_compiled
def _table(
    parts: np.ndarray, ends: np.ndarray, lower: np.ndarray, upper: np.ndarray, density: bool
) -> np.ndarray:
    result = np.empty((lower.size, ends.size - 1))
    for curve in range(ends.size - 1):
        own = parts[ends[curve] : ends[curve + 1]]
        for i in range(lower.size):
            result[i, curve] = _log_sum(own, lower[i], upper[i], density)
    return result


@_compiled
def _quantile(parts: np.ndarray, chance: float, z: float) -> float:
    """Take Newton steps in the log cdf, within the range of the components' own quantiles."""
    low, high, x = np.inf, -np.inf, 0.0
    for j in range(len(parts)):
        own = parts[j, 1] + z / parts[j, 2]
        low, high, x = min(low, own), max(high, own), x + parts[j, 0] * own
    x, last = min(max(x, low), high), np.inf
    while True:
        log_cdf = _log_sum(parts, -np.inf, x, False)
        miss = log_cdf - math.log(chance)
        low, high = (low, x) if miss > 0.0 else (x, high)
        step = miss * math.exp(log_cdf - _log_sum(parts, x, x, True))
        ahead = x - step if low < x - step < high and abs(step) < last / 2 else (low + high) / 2
        if abs(miss) < 1e-12 or not low < ahead < high:
            return x
        x, last = ahead, abs(ahead - x)


@_compiled
def _quantiles(
    parts: np.ndarray, ends: np.ndarray, chance: np.ndarray, z: np.ndarray, curve: np.ndarray
) -> np.ndarray:
    result = np.empty(chance.size)
    for i in range(chance.size):
        own = parts[ends[curve[i]] : ends[curve[i] + 1]]
        result[i] = _quantile(own, chance[i], z[i]) if chance[i] > 0.0 else -np.inf
    return result
