"""Moves that change the number of states, with the path summed out by the forward algorithm.

A split divides the stationary flows F[i, j] = stationary[i] transition[i, j] into and out of one
state, so that the two new states, lumped together, behave as the old one did. Each proposal
returns the log of its Jacobian over its density, or NaN if it is impossible.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from pymc_mrf.hidden.moves.chain_state import (
    LEVEL_A,
    LEVEL_B,
    PRECISION_RATE,
    PRECISION_SHAPE,
    STICKINESS,
    Chain,
    Regimes,
    copy_regimes,
    forward,
    refilter,
    settle,
)
from pymc_mrf.mcmc.compiled import inlined, kernel

SPLIT, BIRTH = range(2)
LEAST_RATE = 1e-300
VARIANCE_TIGHTNESS = 4.0


class Scales(NamedTuple):
    """Drawn afresh for each jump, whichever way it goes, so that all scales are tried."""

    tightness: float
    """How closely the share of each flow follows the share of the time."""
    distance: float
    """Between the two levels, in standard deviations of one observation."""
    rarity: float
    """Each state enters a newborn one with a Beta(1, rarity) chance."""


@inlined
def _log_beta(x: float, centre: float, tightness: float) -> float:
    if not tightness:
        return 0.0
    a, b = tightness * centre, tightness * (1.0 - centre)
    return lgamma(2 + tightness) - lgamma(1 + a) - lgamma(1 + b) + a * np.log(x) + b * np.log1p(-x)


@kernel
def _draw_share(chain: Chain, centre: float, tightness: float) -> float:
    if not tightness:
        return chain.rng.random()
    part = chain.rng.standard_gamma(1.0 + tightness * centre)
    return part / (part + chain.rng.standard_gamma(1.0 + tightness * (1.0 - centre)))


@kernel
def _log_state_prior(chain: Chain, regimes: Regimes, i: int) -> float:
    """Return the prior density of a state's level, its variance and its row."""
    prior, level, k = chain.prior, regimes.level[i], regimes.k[0]
    sticky, a, b = prior[STICKINESS], prior[LEVEL_A], prior[LEVEL_B]
    total = lgamma(k + sticky) - lgamma(1 + sticky) + sticky * np.log(regimes.transition[i, i])
    if not chain.series.is_normal:
        return total + a * np.log(b * level) - np.log(level) - b * level - lgamma(a)
    shape, scaled = prior[PRECISION_SHAPE], prior[PRECISION_RATE] / regimes.variance[i]
    total += shape * np.log(scaled) - scaled - lgamma(shape) - np.log(regimes.variance[i])
    return total - 0.5 * ((level - a) / b) ** 2 - np.log(b * np.sqrt(2 * np.pi))


@kernel
def log_prior(chain: Chain, regimes: Regimes) -> float:
    total = chain.log_weights[regimes.k[0] - 1]
    total += lgamma(regimes.k[0] + 1.0)  # the levels are in order
    for i in range(regimes.k[0]):
        total += _log_state_prior(chain, regimes, i)
    return total


@kernel
def _log_volume(chain: Chain, regimes: Regimes) -> float:
    """Return the log volume of transition matrices that a unit volume of balanced flows holds."""
    total = np.log(settle(regimes, chain.work))
    for i in range(regimes.k[0]):
        total -= (regimes.k[0] - 1) * np.log(regimes.stationary[i])
    return total


@inlined
def _flow(regimes: Regimes, i: int, j: int) -> float:
    return regimes.stationary[i] * regimes.transition[i, j]


@kernel
def _from_flows(regimes: Regimes) -> None:
    """Turn the flows that `transition` holds into the matrix and its stationary distribution."""
    k = regimes.k[0]
    for i in range(k):
        regimes.stationary[i] = 0.0
        for j in range(k):
            regimes.stationary[i] += regimes.transition[i, j]
        for j in range(k):
            regimes.transition[i, j] /= regimes.stationary[i]


@kernel
def _spread(chain: Chain, regimes: Regimes, j: int) -> float:
    """Return the standard deviation of one observation of a level, kept below any rate."""
    series, level = chain.series, regimes.level[j]
    if series.is_normal:
        return np.sqrt(regimes.variance[j])
    exposure = 0.0
    for row in range(series.exposure.size):
        exposure += series.repeats[row] * series.exposure[row]
    return level / (1.0 + np.sqrt(level * exposure / series.row.size))


@kernel
def _split_term(chain: Chain, small: Regimes, big: Regimes, j: int, scales: Scales) -> float:
    """Return the term for splitting state j of `small` into j and j + 1 of `big`."""
    total = _log_volume(chain, big) - _log_volume(chain, small)
    staying = _flow(big, j, j) + _flow(big, j + 1, j + 1)
    crossing = 2.0 * min(_flow(big, j, j + 1), _flow(big, j + 1, j))
    share, inner = _flow(big, j, j) / staying, staying + crossing
    total += np.log(inner * staying * np.sqrt(crossing / inner))
    for i in range(big.k[0]):
        if i != j and i != j + 1:
            entering = _flow(big, i, j) + _flow(big, i, j + 1)
            leaving = _flow(big, j, i) + _flow(big, j + 1, i)
            total += np.log(entering * leaving)
            total -= _log_beta(_flow(big, i, j) / entering, share, scales.tightness)
            total -= _log_beta(_flow(big, j, i) / leaving, share, scales.tightness)
    scale = scales.distance * _spread(chain, small, j)
    total += 0.5 * ((big.level[j + 1] - big.level[j]) / scale) ** 2
    total += np.log(scale * np.sqrt(np.pi / 2))
    if chain.series.is_normal:
        time = big.stationary[j] / small.stationary[j]
        within = time * big.variance[j] + (1.0 - time) * big.variance[j + 1]
        total += np.log(within / (time * (1.0 - time)))
        tightness = VARIANCE_TIGHTNESS + scales.tightness
        total -= _log_beta(time * big.variance[j] / within, time, tightness)
    return total


@kernel
def _make_room(small: Regimes, big: Regimes, j: int) -> None:
    """Copy the levels and variances, leaving place j free."""
    big.k[0] = small.k[0] + 1
    for i in range(small.k[0]):
        big.level[i + (i >= j)], big.variance[i + (i >= j)] = small.level[i], small.variance[i]


@kernel
def _close_up(big: Regimes, small: Regimes, j: int) -> None:
    small.k[0] = big.k[0] - 1
    for i in range(small.k[0]):
        small.level[i], small.variance[i] = big.level[i + (i >= j)], big.variance[i + (i >= j)]


@kernel
def _split_flows(chain: Chain, small: Regimes, big: Regimes, j: int, tightness: float) -> bool:
    flows, share, surplus = big.transition, chain.rng.random(), 0.0
    for i in range(small.k[0]):
        if i == j:
            continue
        other = i + (i > j)
        for m in range(small.k[0]):
            flows[other, m + (m > j)] = _flow(small, i, m)
        entering, leaving = (
            _draw_share(chain, share, tightness),
            _draw_share(chain, share, tightness),
        )
        flows[other, j] = entering * _flow(small, i, j)
        flows[other, j + 1] = (1.0 - entering) * _flow(small, i, j)
        flows[j, other] = leaving * _flow(small, j, i)
        flows[j + 1, other] = (1.0 - leaving) * _flow(small, j, i)
        surplus += flows[other, j] - flows[j, other]
    # What the first state takes in beyond what it gives out must pass to the second.
    inner = _flow(small, j, j) - abs(surplus)
    crossing = inner * chain.rng.random() ** 2
    flows[j, j + 1] = crossing / 2 + max(surplus, 0.0)
    flows[j + 1, j] = crossing / 2 + max(-surplus, 0.0)
    flows[j, j] = share * (inner - crossing)
    flows[j + 1, j + 1] = (1.0 - share) * (inner - crossing)
    return inner > 0.0


@kernel
def split(chain: Chain, small: Regimes, big: Regimes, scales: Scales) -> float:
    """Split a state into two neighbours with the same mean and variance between them."""
    k, j = small.k[0], int(small.k[0] * chain.rng.random())
    if k == small.level.size or not _split_flows(chain, small, big, j, scales.tightness):
        return np.nan
    _make_room(small, big, j + 1)
    _from_flows(big)
    time = big.stationary[j] / small.stationary[j]
    gap = scales.distance * _spread(chain, small, j) * abs(chain.rng.standard_normal())
    big.level[j], big.level[j + 1] = small.level[j] - (1 - time) * gap, small.level[j] + time * gap
    floor = big.level[j - 1] if j else -np.inf if chain.series.is_normal else 0.0
    if big.level[j] <= floor or (j + 1 < k and big.level[j + 1] >= big.level[j + 2]):
        return np.nan
    if chain.series.is_normal:
        within = small.variance[j] - time * (1.0 - time) * gap**2
        if within <= 0.0:
            return np.nan
        part = _draw_share(chain, time, VARIANCE_TIGHTNESS + scales.tightness)
        big.variance[j], big.variance[j + 1] = (
            within * part / time,
            within * (1 - part) / (1 - time),
        )
    return _split_term(chain, small, big, j, scales)


@kernel
def merge(chain: Chain, big: Regimes, small: Regimes, scales: Scales) -> float:
    k, j = big.k[0] - 1, int((big.k[0] - 1) * chain.rng.random())
    if k == 0:
        return np.nan
    _close_up(big, small, j + 1)
    for i in range(k):
        for m in range(k):
            small.transition[i, m] = 0.0
    for i in range(k + 1):
        for m in range(k + 1):
            small.transition[i - (i > j), m - (m > j)] += _flow(big, i, m)
    _from_flows(small)
    time, gap = big.stationary[j] / small.stationary[j], big.level[j + 1] - big.level[j]
    small.level[j] += (1.0 - time) * gap
    if chain.series.is_normal:
        small.variance[j] += (1 - time) * (big.variance[j + 1] - big.variance[j] + time * gap**2)
    return -_split_term(chain, small, big, j, scales)


@kernel
def _birth_term(chain: Chain, big: Regimes, j: int, rarity: float) -> float:
    k = big.k[0] - 1
    total = -_log_state_prior(chain, big, j) - np.log(k + 1.0) - k * np.log(rarity)
    for i in range(k + 1):
        if i != j:
            total += (k - rarity) * np.log1p(-big.transition[i, j])
    return total


@kernel
def birth(chain: Chain, small: Regimes, big: Regimes, scales: Scales) -> float:
    """Add a state from the prior."""
    k, prior, rng, j = small.k[0], chain.prior, chain.rng, 0
    if k == small.level.size:
        return np.nan
    if chain.series.is_normal:
        level = prior[LEVEL_A] + prior[LEVEL_B] * rng.standard_normal()
    else:
        level = max(rng.standard_gamma(prior[LEVEL_A]) / prior[LEVEL_B], LEAST_RATE)
    while j < k and small.level[j] < level:
        j += 1
    _make_room(small, big, j)
    big.level[j] = level
    if chain.series.is_normal:
        big.variance[j] = prior[PRECISION_RATE] / rng.standard_gamma(prior[PRECISION_SHAPE])
    for i in range(k):
        other, chance = i + (i >= j), -np.expm1(-rng.standard_exponential() / scales.rarity)
        for m in range(k):
            big.transition[other, m + (m >= j)] = (1.0 - chance) * small.transition[i, m]
        big.transition[other, j], big.transition[j, other] = chance, rng.standard_exponential()
    big.transition[j, j] = rng.standard_gamma(1.0 + prior[STICKINESS])
    _from_flows(big)
    settle(big, chain.work)
    return _birth_term(chain, big, j, scales.rarity)


@kernel
def death(chain: Chain, big: Regimes, small: Regimes, scales: Scales) -> float:
    k, j = big.k[0] - 1, int(big.k[0] * chain.rng.random())
    if k == 0:
        return np.nan
    _close_up(big, small, j)
    for i in range(k):
        for m in range(k):
            small.transition[i, m] = big.transition[i + (i >= j), m + (m >= j)]
    _from_flows(small)
    settle(small, chain.work)
    return -_birth_term(chain, big, j, scales.rarity)


@kernel
def _decide(chain: Chain, term: float) -> None:
    chain.tally[0] += 1
    if np.isnan(term):
        return
    ratio = term + log_prior(chain, chain.proposed) - log_prior(chain, chain.current)
    ratio += forward(chain, chain.proposed, False) - chain.log_likelihood[0]
    if chain.rng.standard_exponential() > -ratio:
        chain.tally[1] += 1
        copy_regimes(chain.proposed, chain.current)
        refilter(chain)


@kernel
def jump(chain: Chain, kind: int) -> None:
    """Add a state or remove one. With k fixed, do one after the other, which leaves a poor mode."""
    rng, periods = chain.rng, chain.series.row.size
    tightness = 0.0 if rng.random() < 0.5 else (periods / 4 + 2) ** rng.random()
    scales = Scales(tightness, 0.3 * 10.0 ** rng.random(), 2.0 * (periods / 2 + 1) ** rng.random())
    grows, old, term = chain.is_fixed or rng.random() < 0.5, chain.current, 0.0
    if chain.is_fixed or not grows:
        new = chain.between if grows else chain.proposed
        term += merge(chain, old, new, scales) if kind == SPLIT else death(chain, old, new, scales)
        old = new
    if grows and not np.isnan(term):
        new = chain.proposed
        term += split(chain, old, new, scales) if kind == SPLIT else birth(chain, old, new, scales)
    _decide(chain, term)
