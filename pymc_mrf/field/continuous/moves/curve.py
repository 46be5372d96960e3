"""The continuous density's normaliser, location and spread, with their gradients.

Its log is linear in the `terms`: the heights at the knots, then the two tails' rates of decay.
Piece j lies between knots j - 1 and j, so the first and the last piece are the tails.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from pymc_mrf.field.continuous.outline import NORMAL_IQR, SERIES_BELOW, WALL, Outline
from pymc_mrf.mcmc.compiled import exp, inlined, kernel

LOG_TOTAL, CENTRE, LOG_SPREAD = range(3)


class Curve(NamedTuple):
    outline: Outline
    terms: np.ndarray
    rate_slopes: np.ndarray
    """Of each tail's rate, in its end's height less its cell, and in the fall before it."""
    masses: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    cumulants: np.ndarray
    """The first three of each finite piece, stretched to run from -1 to 1."""
    summary: np.ndarray
    slopes: np.ndarray
    """The gradient of each entry of `summary` in the terms."""

    @classmethod
    def on(cls, outline: Outline) -> Self:
        pieces = outline.knots.size + 1
        shapes: list[Any] = [pieces + 1, (2, 2), pieces, pieces, pieces, (pieces, 3), 3]
        return cls._make([outline, *map(np.zeros, [*shapes, (3, pieces + 1)])])


@inlined
def _tail(curve: Curve, side: int) -> tuple[int, int, int, int]:
    """Return a tail's piece, its knot, the knot next to that, and its rate's place in `terms`."""
    count = curve.outline.knots.size
    return (count, count - 1, count - 2, count + 1) if side else (0, 0, 1, count)


@kernel
def _trace(curve: Curve, x: np.ndarray) -> None:
    outline, terms = curve.outline, curve.terms
    for j in range(outline.knots.size):
        cell, weight = outline.cell[j], outline.weight[j]
        terms[j] = (1.0 - weight) * x[cell] + weight * x[cell + 1] + outline.offset[j]
    for side in range(2):
        _, end, inner, rate = _tail(curve, side)
        terms[rate] = WALL
        if outline.open_ends[side]:
            width = abs(outline.knots[end] - outline.knots[inner])
            fall = max(terms[inner] - terms[end], 0.0) / width
            free = np.exp(terms[end] - x[side * (x.size - 1)])
            terms[rate] = np.hypot(fall, free)
            curve.rate_slopes[side, 0] = free**2 / terms[rate]
            curve.rate_slopes[side, 1] = fall / terms[rate] / width


@kernel
def pull_terms(curve: Curve, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """Add a gradient in the terms, which is overwritten, to one in the field."""
    outline = curve.outline
    for side in range(2):
        _, end, inner, rate = _tail(curve, side)
        free, fall = curve.rate_slopes[side, 0], curve.rate_slopes[side, 1]
        slopes[end] += slopes[rate] * (free - fall)
        slopes[inner] += slopes[rate] * fall
        gradient[side * (gradient.size - 1)] -= slopes[rate] * free
    for j in range(outline.knots.size):
        gradient[outline.cell[j]] += (1.0 - outline.weight[j]) * slopes[j]
        gradient[outline.cell[j] + 1] += outline.weight[j] * slopes[j]


@inlined
def _langevin(x: float) -> tuple[float, float, float, float]:
    """Return the mean of `exp(x t - |x|)` on (-1, 1), and three cumulants of that density."""
    size, square = abs(x), x * x
    if size <= SERIES_BELOW:
        return (
            exp(-size) * (1 + square / 6 + square**2 / 120),
            x * (1 / 3 - square / 45 + 2 * square**2 / 945),
            1 / 3 - square / 15 + 2 * square**2 / 189,
            x * (8 * square / 189 - 2 / 15),
        )
    low, inverse = exp(-2.0 * size), 1.0 / x
    coth = np.copysign((1.0 + low) / (1.0 - low), x)
    excess = coth**2 - 1.0
    third = 2.0 * (coth * excess - inverse**3)
    return (1.0 - low) * abs(inverse) / 2, coth - inverse, inverse**2 - excess, third


@kernel
def _weigh(curve: Curve) -> None:
    """Fill in each piece's probability, mean and variance, and the log of the total mass."""
    knots, terms, masses, cumulants = (
        curve.outline.knots,
        curve.terms,
        curve.masses,
        curve.cumulants,
    )
    top = terms[: knots.size].max()
    for j in range(1, knots.size):
        width = knots[j] - knots[j - 1]
        share, cumulants[j, 0], cumulants[j, 1], cumulants[j, 2] = _langevin(
            (terms[j] - terms[j - 1]) / 2
        )
        masses[j] = width * share * exp(max(terms[j], terms[j - 1]) - top)
        curve.means[j] = knots[j - 1] + width * (1.0 + cumulants[j, 0]) / 2
        curve.variances[j] = width**2 * cumulants[j, 1] / 4
    for side in range(2):
        j, end, _, rate = _tail(curve, side)
        masses[j] = np.exp(terms[end] - top) / terms[rate]
        curve.means[j] = knots[end] + (2 * side - 1) / terms[rate]
        curve.variances[j] = 1.0 / terms[rate] ** 2
    total = masses.sum()
    masses *= 1.0 / total
    curve.summary[LOG_TOTAL] = np.log(total) + top


@inlined
def _push(curve: Curve, j: int, row: int, mass: float, mean: float, variance: float) -> None:
    """Add to a row of `slopes` these multiples of piece j's log mass, mean and variance."""
    knots, slopes = curve.outline.knots, curve.slopes
    if 0 < j < knots.size:
        width, cumulants = knots[j] - knots[j - 1], curve.cumulants
        tilt = mass * cumulants[j, 0] / 2 + mean * width * cumulants[j, 1] / 4
        tilt += variance * width**2 * cumulants[j, 2] / 8
        slopes[row, j - 1] += mass / 2 - tilt
        slopes[row, j] += mass / 2 + tilt
    else:
        _, end, _, rate = _tail(curve, min(j, 1))
        reach = 1.0 / curve.terms[rate]
        slopes[row, end] += mass
        slopes[row, rate] -= reach * (
            mass + reach * ((mean if j else -mean) + 2 * reach * variance)
        )


@kernel
def _standardise_by_moments(curve: Curve) -> None:
    masses, means, variances = curve.masses, curve.means, curve.variances
    mean = variance = 0.0
    for j in range(masses.size):
        mean += masses[j] * means[j]
    for j in range(masses.size):
        variance += masses[j] * (variances[j] + (means[j] - mean) ** 2)
    for j in range(masses.size):
        away, share = means[j] - mean, masses[j] / (2 * variance)
        _push(curve, j, CENTRE, masses[j] * away, masses[j], 0.0)
        excess = variances[j] + away**2 - variance
        _push(curve, j, LOG_SPREAD, share * excess, 2 * share * away, share)
    curve.summary[CENTRE], curve.summary[LOG_SPREAD] = mean, np.log(variance) / 2


@kernel
def _quantile(curve: Curve, p: float, row: int, factor: float) -> float:
    """Return a quantile, and add `factor` times its gradient to a row of `slopes`."""
    knots, terms, masses, slopes = curve.outline.knots, curve.terms, curve.masses, curve.slopes
    j, rest = 0, p
    while j < knots.size and rest > masses[j]:
        j, rest = j + 1, rest - masses[j]
    if 0 < j < knots.size:
        rise = terms[j] - terms[j - 1]
        fall, share = max(abs(rise), 1e-8), rest / masses[j]
        along = -np.log1p((1.0 - share if rise > 0.0 else share) * np.expm1(-fall)) / fall
        along = 1.0 - along if rise > 0.0 else along
        u = knots[j - 1] + along * (knots[j] - knots[j - 1])
        factor *= -np.exp(curve.summary[LOG_TOTAL] - terms[j - 1] - along * rise)
        middle = along * (1.0 + _langevin(along * rise / 2)[1]) / 2
        slopes[row, j - 1] += factor * rest * (1.0 - middle)
        slopes[row, j] += factor * rest * middle
    else:
        _, end, _, rate = _tail(curve, min(j, 1))
        sign, outside = (1.0, 1.0 - p) if j else (-1.0, p)
        depth = np.log(masses[j] / outside) / terms[rate]
        u, factor = knots[end] + sign * depth, -factor / (outside * terms[rate])
        slopes[row, end] -= factor * sign * outside
        slopes[row, rate] += factor * sign * outside * (depth + 1.0 / terms[rate])
    for i in range(masses.size):
        is_below = i < j or j == knots.size
        _push(curve, i, row, factor * masses[i] * (is_below - p), 0.0, 0.0)
    return u


@kernel
def measure(curve: Curve, x: np.ndarray) -> None:
    """Fill in the curve of the field `x`."""
    _trace(curve, x)
    _weigh(curve)
    curve.slopes[:] = 0.0
    for j in range(curve.masses.size):
        _push(curve, j, LOG_TOTAL, curve.masses[j], 0.0, 0.0)
    if not curve.outline.by_median:
        _standardise_by_moments(curve)
        return
    curve.summary[CENTRE] = _quantile(curve, 0.5, CENTRE, 1.0)
    spread = _quantile(curve, 0.75, LOG_SPREAD, 1.0) - _quantile(curve, 0.25, LOG_SPREAD, -1.0)
    curve.slopes[LOG_SPREAD] *= 1.0 / spread
    curve.summary[LOG_SPREAD] = np.log(spread / NORMAL_IQR)
