"""A hidden Markov chain as its moves see it, and the forward algorithm."""

from math import erfc
from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import exp, inlined, kernel

STICKINESS, LEVEL_A, LEVEL_B, PRECISION_SHAPE, PRECISION_RATE = range(5)
"""The entries of `Chain.prior`. A and B are a rate's shape and rate, or a mean's mean and sd."""
RESCALE_BELOW = 1e-100


class Series(NamedTuple):
    """The data. Periods with the same value and exposure share a row, which is evaluated once."""

    is_normal: bool
    rounding: float
    value: np.ndarray
    exposure: np.ndarray
    """One for a normal value, and zero for anything unobserved."""
    repeats: np.ndarray
    row: np.ndarray
    """That of each period."""

    @classmethod
    def of(
        cls, is_normal: bool, rounding: float, values: np.ndarray, exposure: np.ndarray
    ) -> "Series":
        pairs, row, repeats = np.unique(
            values + 1j * exposure, return_inverse=True, return_counts=True
        )
        return cls(is_normal, rounding, pairs.real.copy(), pairs.imag.copy(), 1.0 * repeats, row)


class Regimes(NamedTuple):
    """The parameters of k states in order of level, which is the rate or the mean."""

    k: np.ndarray
    transition: np.ndarray
    level: np.ndarray
    variance: np.ndarray
    stationary: np.ndarray

    @classmethod
    def empty(cls, cap: int) -> "Regimes":
        return cls(np.ones(1, np.int64), np.zeros((cap, cap)), *np.ones((3, cap)))


class Values(NamedTuple):
    """The model's variables, with k as an array of one."""

    k: np.ndarray
    transition: np.ndarray
    level: np.ndarray
    sigmas: np.ndarray
    path: np.ndarray


class Chain(NamedTuple):
    series: Series
    values: Values
    current: Regimes
    between: Regimes
    proposed: Regimes
    is_fixed: bool
    """Whether k is."""
    log_weights: np.ndarray
    """The prior of k, from one to the cap."""
    prior: np.ndarray
    log_likelihood: np.ndarray
    """Of the current regimes when they were last filtered, up to a constant."""
    emission: np.ndarray
    """k numbers for each row, proportional to its likelihood in each state."""
    filtered: np.ndarray
    """k numbers for each period, proportional to the states' chances given the data so far."""
    rolling: np.ndarray
    """The same for two periods, which is all that a proposal needs."""
    work: np.ndarray
    switches: np.ndarray
    sums: np.ndarray
    tally: np.ndarray
    """Jumps tried and accepted."""
    rng: np.random.Generator


@kernel
def copy_regimes(source: Regimes, target: Regimes) -> None:
    k = target.k[0] = source.k[0]
    for i in range(k):
        target.level[i], target.variance[i] = source.level[i], source.variance[i]
        target.stationary[i] = source.stationary[i]
        for j in range(k):
            target.transition[i, j] = source.transition[i, j]


@kernel
def settle(regimes: Regimes, work: np.ndarray) -> float:
    """Find the stationary distribution, by an elimination that never subtracts.

    Return the sum of the principal minors of I - P, the total weight of its spanning trees.
    """
    k, stationary, trees = regimes.k[0], regimes.stationary, 1.0
    for i in range(k):
        for j in range(k):
            work[i, j] = regimes.transition[i, j]
    for last in range(k - 1, 0, -1):
        leaving = 0.0
        for j in range(last):
            leaving += work[last, j]
        trees *= leaving
        for i in range(last):
            work[i, last] /= leaving
            for j in range(last):
                work[i, j] += work[i, last] * work[last, j]
    stationary[0] = total = 1.0
    for j in range(1, k):
        stationary[j] = 0.0
        for i in range(j):
            stationary[j] += stationary[i] * work[i, j]
        total += stationary[j]
    for j in range(k):
        stationary[j] /= total
    return trees * total


@inlined
def _log_rounded(miss: float, half_width: float) -> float:
    """Return the log chance of an interval under a standard normal, less log(2 pi) / 2."""
    near, far = abs(miss) - half_width, abs(miss) + half_width
    if half_width < 1e-5:
        return np.log(2 * half_width) - 0.5 * miss * miss
    if near > 30.0:
        return np.log(-np.expm1(-2 * half_width * abs(miss)) / near) - 0.5 * near * near
    return np.log((erfc(near / np.sqrt(2.0)) - erfc(far / np.sqrt(2.0))) * np.sqrt(np.pi / 2))


@kernel
def _emit(chain: Chain, regimes: Regimes) -> float:
    """Fill in `emission`, and return the log of the factor that was taken out of it."""
    series, emission, k = chain.series, chain.emission, regimes.k[0]
    value, exposure, rows = series.value, series.exposure, series.value.size
    for j in range(k):
        level, scale = regimes.level[j], 1.0 / np.sqrt(regimes.variance[j])
        log_factor = np.log(scale if series.is_normal else level)
        for row in range(rows):
            miss = (value[row] - level) * scale
            if not series.is_normal:
                term = value[row] * log_factor - exposure[row] * level
            elif series.rounding:
                term = exposure[row] * _log_rounded(miss, 0.5 * series.rounding * scale)
            else:
                term = exposure[row] * (log_factor - 0.5 * miss * miss)
            emission[row * k + j] = term
    total = 0.0
    for row in range(rows):
        top = emission[row * k]
        for j in range(1, k):
            top = max(top, emission[row * k + j])
        for j in range(k):
            emission[row * k + j] -= top
        total += series.repeats[row] * top
    for i in range(rows * k):
        emission[i] = exp(emission[i])
    return total


@inlined
def _filter(chain: Chain, regimes: Regimes, out: np.ndarray, mask: int, k: int) -> float:
    transition, emission, row = regimes.transition, chain.emission, chain.series.row
    log_scale = total = 0.0
    size = np.uint64(k)  # unsigned indices are not checked for counting from the end
    for j in range(size):
        out[j] = regimes.stationary[j] * emission[np.uint64(row[0]) * size + j]
        total += out[j]
    for t in range(1, row.size):
        before, now = np.uint64((t - 1) & mask) * size, np.uint64(t & mask) * size
        seen = np.uint64(row[t]) * size
        if total < RESCALE_BELOW:
            log_scale += np.log(total)
            for j in range(size):
                out[before + j] /= total
        total = 0.0
        for j in range(size):
            chance = 0.0
            for i in range(size):
                chance += out[before + i] * transition[i, j]
            out[now + j] = chance * emission[seen + j]
            total += out[now + j]
    return log_scale + np.log(total)


@inlined
def _filter_three(chain: Chain, regimes: Regimes, out: np.ndarray, mask: int) -> float:
    """The same with the chances in registers, so that no period waits on memory."""
    p, emission, row = regimes.transition, chain.emission, chain.series.row
    ahead, log_scale = (regimes.stationary[0], regimes.stationary[1], regimes.stationary[2]), 0.0
    one, two = np.uint64(1), np.uint64(2)
    for t in range(row.size):
        now, seen = np.uint64(3 * (t & mask)), np.uint64(3 * row[t])
        out[now] = a = ahead[0] * emission[seen]
        out[now + one] = b = ahead[1] * emission[seen + one]
        out[now + two] = c = ahead[2] * emission[seen + two]
        ahead = (
            a * p[0, 0] + b * p[1, 0] + c * p[2, 0],
            a * p[0, 1] + b * p[1, 1] + c * p[2, 1],
            a * p[0, 2] + b * p[1, 2] + c * p[2, 2],
        )
        total = a + b + c
        if total < RESCALE_BELOW:
            ahead = ahead[0] / total, ahead[1] / total, ahead[2] / total
            log_scale += np.log(total)
    return log_scale + np.log(sum(ahead))


@kernel
def forward(chain: Chain, regimes: Regimes, keep: bool) -> float:
    """Return the log likelihood of settled regimes, up to a constant. `keep` fills `filtered`."""
    out, mask = (chain.filtered, -1) if keep else (chain.rolling, 1)
    k, total = regimes.k[0], _emit(chain, regimes)
    # Loops of a known length are unrolled.
    if k == 2:
        return total + _filter(chain, regimes, out, mask, 2)
    if k == 3:
        return total + _filter_three(chain, regimes, out, mask)
    if k == 4:
        return total + _filter(chain, regimes, out, mask, 4)
    return total + _filter(chain, regimes, out, mask, k)


@kernel
def refilter(chain: Chain) -> None:
    chain.log_likelihood[0] = forward(chain, chain.current, True)


@kernel
def load(chain: Chain) -> None:
    """Take in the model's variables."""
    values, current = chain.values, chain.current
    k = current.k[0] = values.k[0]
    for i in range(k):
        current.level[i], current.variance[i] = values.level[i], values.sigmas[i] ** 2
        for j in range(k):
            current.transition[i, j] = values.transition[i, j]
    settle(current, chain.work)


@kernel
def store(chain: Chain) -> None:
    """Write the model's variables, with fresh draws of their padding."""
    values, current, rng = chain.values, chain.current, chain.rng
    k = values.k[0] = current.k[0]
    for i in range(values.level.size):
        values.level[i] = current.level[i] if i < k else rng.random()
        if chain.series.is_normal:
            values.sigmas[i] = np.sqrt(current.variance[i]) if i < k else rng.random()
        for j in range(values.level.size):
            values.transition[i, j] = current.transition[i, j] if max(i, j) < k else rng.random()
