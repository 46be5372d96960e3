"""The compiled likelihood of Poisson, binomial and normal responses, given their predictors."""

from math import lgamma
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pymc_mrf.mcmc.compiled import exp, inlined, kernel

POISSON, BINOMIAL, NORMAL = range(3)
Terms = tuple[float, float, float]
"""A log likelihood up to a constant, its slope in the predictor, and minus its curvature."""


class Responses(NamedTuple):
    """Each row's predictor is its log mean, its log odds or its mean."""

    family: int
    value: np.ndarray
    size: np.ndarray
    """The exposure, the number of trials or the precision. Zero, with no value, omits a row."""
    slack: np.ndarray
    """A Poisson count may exceed its value by up to this much. Empty if all are exact."""

    @classmethod
    def of(
        cls, family: int, value: ArrayLike, size: ArrayLike, slack: ArrayLike = 0
    ) -> "Responses":
        value, size, slack = (np.array(a, float) for a in np.broadcast_arrays(value, size, slack))
        return cls(family, value, size, slack if slack.any() else np.zeros(0))


@inlined
def _poisson(value: float, exposure: float, predictor: float) -> Terms:
    mean = exposure * exp(predictor)
    return value * predictor - mean, value - mean, mean


_ATANH = tuple(2 / n for n in range(27, 0, -2))


@inlined
def _log1p(x: float) -> float:
    """`np.log1p` between 0 and 1, to 14 digits. Unlike libm's, a loop over it is vectorised."""
    z, series = x / (2.0 + x), 0.0
    for coefficient in _ATANH:
        series = series * z * z + coefficient
    return z * series


@inlined
def _binomial(value: float, trials: float, predictor: float) -> Terms:
    odds = exp(-abs(predictor))
    rarer = odds / (1.0 + odds)
    total = value * predictor - trials * (max(predictor, 0.0) + _log1p(odds))
    expected = trials * (1.0 - rarer if predictor > 0.0 else rarer)
    return total, value - expected, trials * rarer * (1.0 - rarer)


@inlined
def _normal(value: float, precision: float, predictor: float) -> Terms:
    miss = value - predictor
    return -0.5 * precision * miss * miss, precision * miss, precision


@kernel
def _poisson_range(least: float, most: float, exposure: float, predictor: float) -> Terms:
    log_mean = np.log(exposure) + predictor
    mean = exp(log_mean)
    peak = np.floor(min(max(mean, least), most))
    reach = np.floor(40 + 10 * np.sqrt(peak))
    if reach > 1e5:
        return 0.0, 0.0, 0.0  # far inside a range with no upper end
    top = peak * log_mean - lgamma(peak + 1.0)
    total = first = second = 0.0
    for count in range(int(max(least, peak - reach)), int(min(most, peak + reach)) + 1):
        weight = exp(count * log_mean - lgamma(count + 1.0) - top)
        total += weight
        first += weight * (count - peak)
        second += weight * (count - peak) ** 2
    shift = first / total
    variance = second / total - shift**2
    return top + np.log(total) - mean, peak + shift - mean, max(mean - variance, 0.0)


@kernel
def log_response(responses: Responses, i: int, predictor: float) -> Terms:
    """Return the terms of row i."""
    value, size = responses.value[i], responses.size[i]
    if responses.family == NORMAL:
        return _normal(value, size, predictor)
    if responses.family == BINOMIAL:
        return _binomial(value, size, predictor)
    if responses.slack.size and responses.slack[i] > 0.0:
        return _poisson_range(value, value + responses.slack[i], size, predictor)
    return _poisson(value, size, predictor)


@kernel
def log_responses(
    responses: Responses, predictor: np.ndarray, score: np.ndarray, information: np.ndarray
) -> float:
    """Return the log likelihood up to a constant. Fill in its slope, and minus its curvature."""
    value, size, total = responses.value, responses.size, 0.0
    # Loops with no branch are vectorised.
    if responses.family == NORMAL:
        for i in range(value.size):
            term, score[i], information[i] = _normal(value[i], size[i], predictor[i])
            total += term
    elif responses.family == BINOMIAL:
        for i in range(value.size):
            term, score[i], information[i] = _binomial(value[i], size[i], predictor[i])
            total += term
    elif not responses.slack.size:
        for i in range(value.size):
            term, score[i], information[i] = _poisson(value[i], size[i], predictor[i])
            total += term
    else:
        for i in range(value.size):
            term, score[i], information[i] = log_response(responses, i, predictor[i])
            total += term
    return total
