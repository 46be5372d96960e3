"""Moves for increments so heavy-tailed that a few kinks or steps do it all.

Their local precisions would take many sweeps to cross the orders of magnitude between a large
increment and a small one. So each is rescaled together with its increment, whose whitened value
stays the same: the Jacobian then cancels the increment's normalising constant. The moves act on the
increments of the highest order, each of which must be a patch of its own.
"""

import numpy as np

from pymc_mrf.field.moves.frames import weigh_rows
from pymc_mrf.field.moves.smoothing import accept_smoothing, spare_as_current
from pymc_mrf.field.moves.state import Chain, Frame
from pymc_mrf.field.moves.target import (
    contrast,
    current,
    deviation_from_centre,
    feasible,
    log_target,
)
from pymc_mrf.field.names import SMOOTHING
from pymc_mrf.mcmc.banded import PAD, add_scaled, copy, dot
from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.hamiltonian import decide

CELLS_PER_PAIR, MOST_PAIRS = 40, 10
SHARE_STEP, SIZE_STEP = 8.0, 1.5
"""In the log ratio of a pair, and in the log of its sum."""


@kernel
def _appeal(chain: Chain, frame: Frame, t: int, i: int) -> float:
    """Return the odds of picking an increment, which go as the root of its size."""
    local = frame.local[chain.target.patches.index[t, i]]
    return 1.0 / np.sqrt(np.sqrt(local)) if chain.target.quadratic.weight[t, i] > 0.0 else 0.0


@kernel
def _rescale(chain: Chain, new: Frame, t: int, i: int, increment: float, factor: float) -> float:
    """Propose to scale an increment; return the change in the prior of its log local precision."""
    patches = chain.target.patches
    chain.work.growth[i] = increment * (factor - 1)
    before = new.local[patches.index[t, i]]
    new.local[patches.index[t, i]] = after = before / factor**2
    return patches.df / 2 * (before - after) - patches.df * np.log(factor)


@kernel
def _propose_pair(chain: Chain, new: Frame, t: int) -> float:
    """Swap the sizes of two increments, share them anew, or scale both.

    The first is likely to be large, and the second lies at a log-uniform distance. Return the log
    ratio of all but the target.
    """
    rows, totals, rng, total = chain.target.quadratic.rows, chain.work.force, chain.rng, 0.0
    for i in range(totals.size):
        totals[i] = total = total + _appeal(chain, new, t, i)
    i = int(np.searchsorted(totals, rng.random() * total, side="right"))
    j = i + int((totals.size / 8 + 1) ** rng.random()) * (1 if rng.random() < 0.5 else -1)
    if not (0 <= j < totals.size and _appeal(chain, new, t, j) > 0.0):
        return -np.inf
    deviation = deviation_from_centre(chain, new, chain.x)
    first, second = contrast(rows, t, i, deviation), contrast(rows, t, j, deviation)
    ratio, size, kind = abs(first / second), abs(first) + abs(second), rng.random()
    if kind < 0.4:
        ratio = 1 / ratio
    elif kind < 0.8:
        ratio *= np.exp(SHARE_STEP * rng.standard_normal())
    else:
        size *= np.exp(SIZE_STEP * rng.standard_normal())
    before = _appeal(chain, new, t, i) + _appeal(chain, new, t, j)
    log_ratio = _rescale(chain, new, t, i, first, size / (1 + 1 / ratio) / abs(first))
    log_ratio += _rescale(chain, new, t, j, second, size / (1 + ratio) / abs(second))
    after = _appeal(chain, new, t, i) + _appeal(chain, new, t, j)
    return log_ratio + np.log(after / before * total / (total - before + after))


@kernel
def _propose_run(chain: Chain, new: Frame, t: int) -> None:
    """Draw the local precisions of a run of increments from their prior."""
    terms, patches, rng = chain.target.quadratic, chain.target.patches, chain.rng
    size, deviation = chain.work.growth.size, deviation_from_centre(chain, new, chain.x)
    length = int(size / 3 * rng.random()) + 1
    start = int(rng.random() * (size + length - 1)) - length + 1
    for i in range(max(start, 0), min(start + length, size)):
        if terms.weight[t, i] > 0.0:
            drawn = rng.standard_gamma(patches.df / 2) * 2 / patches.df
            factor = np.sqrt(new.local[patches.index[t, i]] / drawn)
            _rescale(chain, new, t, i, contrast(terms.rows, t, i, deviation), factor)


@kernel
def _integrate(chain: Chain, t: int) -> None:
    """Put in `chain.trial` the field whose increments differ from the chain's by `work.growth`.

    The level, and the slope if the increments leave it free, stay as the data would have them.
    """
    terms, change, path = chain.target.quadratic, chain.work.growth, chain.work.direction
    order = PAD
    while not terms.rows[t, order].any():
        order -= 1
    for i in range(change.size - order):
        if terms.weight[t, i] > 0.0:
            left = change[i] - contrast(terms.rows, t, i, path)
            path[i + order] = left / terms.rows[t, order, i]
        else:
            path[i + order] = path[i + order - 1]
    _remove_trend(chain, path, order > 1)
    copy(chain.x, chain.trial)
    add_scaled(1.0, path, chain.trial)
    path[:] = 0.0


@kernel
def _remove_trend(chain: Chain, path: np.ndarray, with_slope: bool) -> None:
    """Take off the mean or the line that fits best, where the likelihood has most curvature."""
    weights, position = chain.work.outflow, chain.target.position
    for i in range(weights.size):
        weights[i] = chain.expansion.diagonal[i] + 1e-9
    add_scaled(current(chain).fidelity[0], chain.expansion.outcome_diagonal, weights)
    total = weights.sum()
    middle, level = dot(weights, position) / total, dot(weights, path) / total
    spread = tilt = 0.0
    for i in range(weights.size):
        spread += weights[i] * (position[i] - middle) ** 2
        tilt += weights[i] * (position[i] - middle) * path[i]
    slope = with_slope * tilt / spread
    for i in range(weights.size):
        path[i] -= level + slope * (position[i] - middle)


@kernel
def swap_move(chain: Chain) -> None:
    """Make a few proposals for a pair of increments, and one for a run of them."""
    t = chain.target.scaled - 1
    pairs = min(max(chain.x.size // CELLS_PER_PAIR, 1), MOST_PAIRS)
    weigh_rows(chain, current(chain))
    value = log_target(chain, current(chain), chain.x, True)
    for attempt in range(pairs + 1):
        new, log_ratio, proposed = spare_as_current(chain), 0.0, -np.inf
        chain.work.growth[:] = 0.0
        if attempt < pairs:
            log_ratio = _propose_pair(chain, new, t)
        else:
            _propose_run(chain, new, t)
        if log_ratio > -np.inf:
            _integrate(chain, t)
            if feasible(chain.target, chain.trial, 0, chain.trial.size):
                weigh_rows(chain, new)
                proposed = log_target(chain, new, chain.trial, True)
        if decide(chain, SMOOTHING, log_ratio + proposed - value)[0]:
            accept_smoothing(chain)
            value = proposed
