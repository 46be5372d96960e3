"""Compiled moves given the allocation: of counts known to a range, of slopes and of the levels.

Row i is a Poisson count with mean `levels[allocation[region[i]]] * exp(predictor[i])`.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import exp, inlined, kernel

SHAPE, RATE = range(2)
NEGLIGIBLE = 1e-17
SMALLEST_LEVEL = 1e-300


class Rows(NamedTuple):
    region: np.ndarray
    least: np.ndarray
    most: np.ndarray
    value: np.ndarray
    """The count, drawn afresh where only its range is known."""
    predictor: np.ndarray
    exposure: np.ndarray
    """Its exponential."""
    cases: np.ndarray
    """The total value in each region."""
    expected: np.ndarray
    """The total exposure in each region."""


class Slopes(NamedTuple):
    """Coefficients with normal priors, which move along directions of unit posterior sd."""

    value: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    directions: np.ndarray
    effects: np.ndarray
    """Each direction's change in the predictor."""
    centres: np.ndarray
    """The mean of that change, which the levels take back."""


class Regions(NamedTuple):
    k: np.ndarray
    levels: np.ndarray
    allocation: np.ndarray
    log_prior: np.ndarray
    """Of k, at that index, from zero to one past the cap."""
    level_prior: np.ndarray
    rows: Rows
    slopes: Slopes
    totals: np.ndarray
    """Room for the cases and the exposure of each level."""
    rng: np.random.Generator


@inlined
def accept(log_ratio: float, rng: np.random.Generator) -> bool:
    return np.log(rng.random()) < log_ratio


@inlined
def pick(weights: np.ndarray, count: int, total: float, rng: np.random.Generator) -> int:
    """Draw one of the first `count` indices, whose weights sum to `total`."""
    rest, chosen = total * rng.random(), 0
    for j in range(count - 1):
        rest -= weights[j]
        chosen += rest >= 0.0
    return chosen


@kernel
def log_level_prior(r: Regions, log_level: float) -> float:
    """Return the prior density of a level's logarithm."""
    shape, rate = r.level_prior[SHAPE], r.level_prior[RATE]
    return shape * (log_level + np.log(rate)) - rate * np.exp(log_level) - lgamma(shape)


@kernel
def draw_level(r: Regions, cases: float, expected: float) -> float:
    level = r.rng.standard_gamma(r.level_prior[SHAPE] + cases) / (r.level_prior[RATE] + expected)
    return max(level, SMALLEST_LEVEL)


@kernel
def draw_in_range(mean: float, least: float, most: float, rng: np.random.Generator) -> float:
    """Draw a Poisson count given its range, by inversion outwards from the likeliest."""
    count, weight = np.floor(min(max(mean, least), most)), 1.0
    while count > least and weight > NEGLIGIBLE:
        weight *= count / mean
        count -= 1.0
    total, last, further = weight, count, weight
    while last < most and (last < mean or further > NEGLIGIBLE):
        last += 1.0
        further *= mean / last
        total += further
    rest = total * rng.random() - weight
    while rest > 0.0 and count < last:
        count += 1.0
        weight *= mean / count
        rest -= weight
    return count


@kernel
def impute(r: Regions) -> None:
    """Draw the counts that are known only to a range, and total the rows by region."""
    rows = r.rows
    region, least, most, value, exposure = (
        rows.region,
        rows.least,
        rows.most,
        rows.value,
        rows.exposure,
    )
    cases, expected = rows.cases, rows.expected
    cases[:] = 0.0
    expected[:] = 0.0
    for i in range(value.size):
        if least[i] < most[i]:
            mean = exposure[i] * r.levels[r.allocation[region[i]]]
            value[i] = draw_in_range(mean, least[i], most[i], r.rng)
        cases[region[i]] += value[i]
        expected[region[i]] += exposure[i]


@kernel
def move_slopes(r: Regions, j: int) -> None:
    """Step along direction j, and scale the levels so that the mean risk stays as it is."""
    rows, slopes, levels, allocation = r.rows, r.slopes, r.levels, r.allocation
    step = 2.4 * r.rng.standard_normal()
    shift, effect, ratio = -step * slopes.centres[j], slopes.effects[j], 0.0
    region, value, predictor, exposure = rows.region, rows.value, rows.predictor, rows.exposure
    for i in range(value.size):
        change = step * effect[i] + shift
        mean = levels[np.uint64(allocation[region[i]])] * exposure[i]
        ratio += value[i] * change - mean * (exp(change) - 1.0)
    for level in levels[: r.k[0]]:
        ratio += r.level_prior[SHAPE] * shift - r.level_prior[RATE] * level * np.expm1(shift)
    for m in range(slopes.value.size):
        change = step * slopes.directions[j, m]
        ratio -= slopes.precision[m] * change * (slopes.value[m] - slopes.mean[m] + change / 2)
    if not accept(ratio, r.rng):
        return
    for m in range(slopes.value.size):
        slopes.value[m] += step * slopes.directions[j, m]
    for m in range(r.k[0]):
        levels[m] *= np.exp(shift)
    for i in range(value.size):
        predictor[i] += step * effect[i]
        exposure[i] = exp(predictor[i])


@kernel
def update_given_allocation(r: Regions, keep_order: bool) -> None:
    """Update the slopes, vague counts and levels. Unless `keep_order`, sort the levels next."""
    for j in range(r.slopes.value.size):
        move_slopes(r, j)
    impute(r)
    k, levels, totals, cases, expected = r.k[0], r.levels, r.totals, r.rows.cases, r.rows.expected
    totals[:] = 0.0
    for i in range(cases.size):
        own = np.uint64(r.allocation[i])
        totals[0, own] += cases[i]
        totals[1, own] += expected[i]
    for m in range(k):
        level = draw_level(r, totals[0, m], totals[1, m])
        fits = (m == 0 or levels[m - 1] <= level) and (m == k - 1 or level <= levels[m + 1])
        if fits or not keep_order:
            levels[m] = level


@kernel
def pad_levels(r: Regions) -> None:
    for j in range(r.k[0], r.levels.size):
        r.levels[j] = -np.log(1.0 - r.rng.random()) + SMALLEST_LEVEL


@kernel
def scale_likelihoods(
    cases: np.ndarray, expected: np.ndarray, logs: np.ndarray, top: np.ndarray, out: np.ndarray
) -> float:
    """Fill in each log level's likelihood for each count, over the greatest for that count.

    Return the sum of the logs of those greatest values, which are left in `top`.
    """
    top[:] = -np.inf
    for j in range(logs.size):
        log_level, level, row = logs[j], np.exp(logs[j]), out[j]
        for i in range(top.size):
            row[i] = cases[i] * log_level - expected[i] * level
            top[i] = max(top[i], row[i])
    for j in range(logs.size):
        row = out[j]
        for i in range(top.size):
            row[i] = exp(row[i] - top[i])
    total = 0.0
    for i in range(top.size):
        total += top[i]
    return total
