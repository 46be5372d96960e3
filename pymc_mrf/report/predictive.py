"""The predictive distribution, under the names that scipy.stats uses."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_mrf.domains import curves_summaries as summaries
from pymc_mrf.domains.curves import Distributions
from pymc_mrf.domains.curves_mixture import average
from pymc_mrf.domains.inputs import as_finite, as_floats, refuse

PROMINENCE = 0.05


def as_points(x: Any, name: str) -> np.ndarray:
    """Return the places at which to evaluate a distribution. They may be infinite."""
    values = as_floats(x, name)
    refuse(np.isnan(values), values, name, "missing")
    return values


def as_probabilities(q: Any, name: str) -> np.ndarray:
    values = as_finite(q, name)
    refuse((values < 0) | (values > 1), values, name, "outside [0, 1]", "Write 90% as 0.9.")
    return values


def gini_of(curves: Distributions) -> np.ndarray:
    """Return each curve's Gini coefficient, which needs a positive mean."""
    mean = summaries.mean(curves)
    if np.any(mean <= 0):
        raise ValueError(
            f"The Gini coefficient needs a positive mean, but the mean can be {mean.min():.3g}. "
            "If the values cannot be negative, fit with support=(0, None)."
        )
    return np.asarray(summaries.mean_difference(curves) / (2 * mean))


class Predictive:
    """The distribution of a new value: the average of the drawn distributions.

    Arrays keep their shape, and a scalar gives a scalar.
    """

    curves: Distributions

    @cached_property
    def _mixture(self) -> Any:
        return average(self.curves)

    def pdf(self, x: ArrayLike) -> Any:
        """Return the density. With point masses, it integrates to the probability they leave."""
        return np.exp(self.logpdf(x))

    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log density, which stays finite far into an open tail."""
        return _elementwise(self._mixture.logpdf, as_points(x, "x"))

    def cdf(self, x: ArrayLike) -> Any:
        """Return the probability of a value at most `x`."""
        return np.exp(self.logcdf(x))

    def logcdf(self, x: ArrayLike) -> Any:
        """Return the log of `cdf`."""
        return _elementwise(lambda v: self._mixture.log_tails(v)[0], as_points(x, "x"))

    def sf(self, x: ArrayLike) -> Any:
        """Return the probability of a value above `x`."""
        return np.exp(self.logsf(x))

    def logsf(self, x: ArrayLike) -> Any:
        """Return the log of `sf`."""
        return _elementwise(lambda v: self._mixture.log_tails(v)[1], as_points(x, "x"))

    def ppf(self, q: ArrayLike) -> Any:
        """Return quantiles: the inverse of `cdf`."""
        return _elementwise(lambda p: self._mixture.quantile(p, 1 - p), as_probabilities(q, "q"))

    def isf(self, q: ArrayLike) -> Any:
        """Return the inverse of `sf`."""
        return _elementwise(lambda p: self._mixture.quantile(1 - p, p), as_probabilities(q, "q"))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Return new values. `random_state` is a seed or a NumPy generator."""
        values = np.empty(() if size is None else size)
        values.flat = self._mixture.sample(values.size, np.random.default_rng(random_state))
        return values[()]

    def mean(self) -> float:
        """Return the mean."""
        return float(summaries.mean(self._mixture.curves).mean())

    def var(self) -> float:
        """Return the variance, which includes the uncertainty about the mean."""
        curves = self._mixture.curves
        return float(summaries.variance(curves).mean() + summaries.mean(curves).var())

    def std(self) -> float:
        """Return the standard deviation."""
        return float(np.sqrt(self.var()))

    def median(self) -> float:
        """Return the median."""
        return float(self.ppf(0.5))

    def interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """Return the central interval that holds a new value with probability `confidence`."""
        tail = (1 - as_probabilities(confidence, "confidence")) / 2
        return self.ppf(tail), self.isf(tail)

    def support(self) -> tuple[float, float]:
        """Return the least and greatest possible values."""
        return float(self.curves.knots[0]), float(self.curves.knots[-1])

    def modes(self, prominence: float = PROMINENCE) -> np.ndarray:
        """Return the places of the density's prominent peaks, from left to right.

        A peak counts if the density falls by at least `prominence` times its greatest value on
        the way to any higher peak. A peak may lie on a bound. Point masses are not counted.
        """
        x, density = summaries.outline(self._mixture.curves)
        share = float(as_probabilities(prominence, "prominence"))
        return summaries.prominent_modes(x, density.mean(axis=1), share)


def _elementwise(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> Any:
    distinct, which = np.unique(values, return_inverse=True)
    return function(distinct)[which].reshape(values.shape)[()]
