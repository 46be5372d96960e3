"""Backward sampling of the path, and draws of the parameters given it."""

import numpy as np

from pymc_mrf.hidden.moves.chain_jumps import BIRTH, LEAST_RATE, SPLIT, jump
from pymc_mrf.hidden.moves.chain_state import (
    LEVEL_A,
    LEVEL_B,
    PRECISION_RATE,
    PRECISION_SHAPE,
    STICKINESS,
    Chain,
    copy_regimes,
    refilter,
    settle,
    store,
)
from pymc_mrf.mcmc.compiled import inlined, kernel

SPLITS_PER_SWEEP = 2
SHARE_OF_SWEEPS_WITH_SWAPS = 0.03
OVERSHOOT = 0.95


@inlined
def _pick(filtered: np.ndarray, now: int, onward: np.ndarray, k: int, chance: float) -> int:
    """Return the state at this quantile of `filtered[now:]` times `onward`."""
    total, state = 0.0, 0
    for i in range(k):
        total += filtered[np.uint64(now + i)] * onward[i]
    left = total * chance
    for i in range(k - 1):
        left -= filtered[np.uint64(now + i)] * onward[i]
        state += left >= 0.0
    return state


@inlined
def _backward_few(chain: Chain, k: int, state: int) -> None:
    """Pick for every later state, in two bits each, so that no period waits for the next."""
    path, filtered, transition = chain.values.path, chain.filtered, chain.current.transition
    for t in range(path.size - 2, -1, -1):
        chance, picks = chain.rng.random(), 0
        for later in range(k):
            picks |= _pick(filtered, t * k, transition[:, later], k, chance) << 2 * later
        path[np.uint64(t)] = state = (picks >> 2 * state) & 3


@kernel
def draw_path(chain: Chain) -> None:
    """Draw the path from `filtered`, last period first."""
    path, filtered, transition = chain.values.path, chain.filtered, chain.current.transition
    k, rng, anywhere = chain.current.k[0], chain.rng, chain.rolling
    for i in range(k):
        anywhere[i] = 1.0
    path[-1] = state = _pick(filtered, (path.size - 1) * k, anywhere, k, rng.random())
    if k == 2:
        _backward_few(chain, 2, state)
    elif k == 3:
        _backward_few(chain, 3, state)
    else:
        for t in range(path.size - 2, -1, -1):
            path[t] = state = _pick(filtered, t * k, transition[:, state], k, rng.random())


@kernel
def _next_gamma(chain: Chain, shape: float, value: float, overshoot: float) -> float:
    """Draw a standard gamma variable, or reflect `value` about its mode if `overshoot` is set.

    The reflection is exact for a normal, which the cube root nearly is.
    """
    if not overshoot or shape < 2.0:
        return chain.rng.standard_gamma(shape)
    log_root = np.log(value) / 3
    mode, root = np.exp(np.log(shape - 1 / 3) / 3), np.exp(log_root)
    noise = np.sqrt((1.0 - overshoot**2) / (9.0 * mode)) * chain.rng.standard_normal()
    new = mode - overshoot * (root - mode) + noise
    ratio = (3.0 * shape - 1.0) * (np.log(new) - log_root) - (new**3 - value)
    ratio += 4.5 * mode * ((new - mode) ** 2 - (root - mode) ** 2)
    return new**3 if chain.rng.standard_exponential() > -ratio else value


@inlined
def _unround(chain: Chain, miss: float, sigma: float) -> float:
    """Draw a value's true distance from its state's mean, given the rounded one."""
    rng, width = chain.rng, chain.series.rounding
    near = max(abs(miss) - width / 2, 0.0)
    while True:
        if near == 0.0 and width > 2 * sigma:
            true = sigma * rng.standard_normal()
            if abs(true - miss) < width / 2:
                return true
        elif near * width > sigma**2:
            beyond = rng.standard_exponential() * sigma**2 / near
            if beyond < width and 2 * rng.standard_exponential() > (beyond / sigma) ** 2:
                return np.copysign(near + beyond, miss)
        else:
            true = miss + width * (rng.random() - 0.5)
            if 2 * rng.standard_exponential() * sigma**2 > true**2 - near**2:
                return true


@kernel
def _tabulate(chain: Chain) -> None:
    """Count the switches, and sum each state's exposure, values and squares.

    Normal values are taken from their state's mean, so that the squares keep their digits.
    """
    series, path, current, sums = chain.series, chain.values.path, chain.current, chain.sums
    for i in range(current.k[0]):
        sums[i, 0] = sums[i, 1] = sums[i, 2] = 0.0
        for j in range(current.k[0]):
            chain.switches[i, j] = 0
    for t in range(path.size):
        state, row = np.uint64(path[t]), np.uint64(series.row[t])
        value = series.value[row]
        if t:
            chain.switches[np.uint64(path[t - 1]), state] += 1
        if not series.exposure[row]:
            continue
        if series.is_normal:
            value -= current.level[state]
            if series.rounding:
                value = _unround(chain, value, np.sqrt(current.variance[state]))
            sums[state, 2] += value * value
        sums[state, 0] += series.exposure[row]
        sums[state, 1] += value


@kernel
def _draw_transition(chain: Chain, overshoot: float) -> None:
    """Propose each conjugate row. Only the first state's stationary chance can refuse it."""
    current, proposed, first = chain.current, chain.proposed, chain.values.path[0]
    copy_regimes(current, proposed)
    for i in range(current.k[0]):
        # A Dirichlet row, times a gamma variable of its total weight, is independent gammas.
        weight, total = current.k[0] + chain.prior[STICKINESS], 0.0
        for j in range(current.k[0]):
            weight += chain.switches[i, j]
        scale = chain.rng.standard_gamma(weight)
        for j in range(current.k[0]):
            shape = 1.0 + chain.switches[i, j] + (i == j) * chain.prior[STICKINESS]
            value = scale * current.transition[i, j]
            proposed.transition[i, j] = _next_gamma(chain, shape, value, overshoot)
            total += proposed.transition[i, j]
        for j in range(current.k[0]):
            proposed.transition[i, j] /= total
        settle(proposed, chain.work)
        if chain.rng.random() * current.stationary[first] < proposed.stationary[first]:
            copy_regimes(proposed, current)
        else:
            copy_regimes(current, proposed)


@kernel
def _draw_levels(chain: Chain, overshoot: float) -> None:
    current, prior, rng = chain.current, chain.prior, chain.rng
    a, b = prior[LEVEL_A], prior[LEVEL_B]
    for i in range(current.k[0]):
        size, total, squares = chain.sums[i, 0], chain.sums[i, 1], chain.sums[i, 2]
        if not chain.series.is_normal:
            scaled = _next_gamma(chain, a + total, current.level[i] * (b + size), overshoot)
            current.level[i] = max(scaled / (b + size), LEAST_RATE)
            continue
        precision = 1.0 / b**2 + size / current.variance[i]
        shift = ((a - current.level[i]) / b**2 + total / current.variance[i]) / precision
        shift += overshoot * shift + rng.standard_normal() * np.sqrt((1 - overshoot**2) / precision)
        current.level[i] += shift
        rate = prior[PRECISION_RATE] + max(squares - shift * (2 * total - size * shift), 0.0) / 2
        shape = prior[PRECISION_SHAPE] + size / 2
        current.variance[i] = rate / _next_gamma(
            chain, shape, rate / current.variance[i], overshoot
        )


@kernel
def _sort(chain: Chain) -> None:
    """Relabel the states in order of level, which the posterior's symmetry allows."""
    current, old, path, place = chain.current, chain.proposed, chain.values.path, chain.switches
    k, in_order = current.k[0], True
    for i in range(k):
        place[0, i] = 0
        for j in range(k):
            tied = current.level[j] == current.level[i] and j < i
            place[0, i] += current.level[j] < current.level[i] or tied
        in_order &= place[0, i] == i
    if in_order:
        return
    copy_regimes(current, old)
    for i in range(k):
        new = place[0, i]
        current.level[new], current.variance[new] = old.level[i], old.variance[i]
        current.stationary[new] = old.stationary[i]
        for j in range(k):
            current.transition[new, place[0, j]] = old.transition[i, j]
    for t in range(path.size):
        path[t] = place[0, path[t]]


@kernel
def advance(chain: Chain, count: int) -> None:
    """Make `count` sweeps. All but the last overshoot, which halves their autocorrelation time."""
    for done in range(1, count + 1):
        refilter(chain)
        if not chain.is_fixed or chain.rng.random() < SHARE_OF_SWEEPS_WITH_SWAPS:
            for turn in range(2 if chain.is_fixed else 1 + SPLITS_PER_SWEEP):
                jump(chain, SPLIT if turn else BIRTH)
        draw_path(chain)
        _tabulate(chain)
        _draw_transition(chain, OVERSHOOT * (done < count))
        _draw_levels(chain, OVERSHOOT * (done < count))
        _sort(chain)
    store(chain)
