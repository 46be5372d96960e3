"""Births, deaths and shifts of changes, with the heights integrated out.

A change inside a period comes with a latent count: how many of the period's events precede it.
Given those counts the heights are conjugate, as they are for exact times.
"""

from math import lgamma

import numpy as np

from pymc_mrf.changepoints.moves.heights import draw_height_prior, draw_heights
from pymc_mrf.changepoints.moves.state import (
    JUMP,
    SHIFT,
    Knot,
    Steps,
    accept,
    insert,
    place,
    remove,
    score,
    step_at,
    store,
)
from pymc_mrf.mcmc.compiled import inlined, kernel

JUMPS_PER_SWEEP = 10


@inlined
def _propose(steps: Steps, knot: Knot, rank: float) -> None:
    scaled = rank * steps.log_densities.size
    cell = min(int(scaled), steps.log_densities.size - 1)
    lower, upper = steps.quantiles[cell], steps.quantiles[cell + 1]
    knot.rank, knot.log_density = rank, steps.log_densities[cell]
    place(steps.events, knot, lower + (scaled - cell) * (upper - lower))


@inlined
def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


@kernel
def _allocate_freely(
    steps: Steps, knot: Knot, first: float, last: float, flat: float, fresh: bool
) -> float:
    """As `_allocate`, for two steps inside one period. Only the prior tells their heights apart."""
    if not 0.0 < flat < 1.0:
        return np.nan
    a, b = steps.values.shape[0] / (2.0 - 2.0 * flat), steps.values.shape[0] / (2.0 * flat)
    if fresh:
        knot.events = first + steps.rng.binomial(int(last - first), steps.rng.beta(a, b))
    early, late = knot.events - first, last - knot.events
    proposed = _log_beta(a + early, b + late) - _log_beta(a, b)
    return early * np.log(flat) + late * np.log1p(-flat) - proposed


@kernel
def _allocate(steps: Steps, left: Knot, knot: Knot, right: Knot, fresh: bool) -> float:
    """Share a period's events between the two sides of `knot`, if it is `fresh`.

    Return the log of that sharing's chance under a flat intensity, over its chance as proposed.
    """
    events, period = steps.events, knot.period
    first = max(left.events, events.before[period])
    last = min(right.events, events.before[period + 1])
    if first == last:
        knot.events = first
        return 0.0
    since = max(left.exposure, events.exposure[period])
    until = min(right.exposure, events.exposure[period + 1])
    count, flat = last - first, (knot.exposure - since) / (until - since)
    if since == left.exposure and until == right.exposure:
        return _allocate_freely(steps, knot, first, last, flat, fresh)
    # What each side would expect from its rate outside this period.
    shape, rate = steps.values.shape[0] + 0.5, steps.values.rate[0]
    early = (shape + first - left.events) / (rate + since - left.exposure) * (knot.exposure - since)
    late = (shape + right.events - last) / (rate + right.exposure - until) * (until - knot.exposure)
    if since == left.exposure:
        early = max(count - late, flat * np.sqrt(count))
    elif until == right.exposure:
        late = max(count - early, (1.0 - flat) * np.sqrt(count))
    chance = early / (early + late)
    if not 0.0 < chance < 1.0:
        return np.nan  # rounding has put the knot on an edge
    if fresh:
        knot.events = first + steps.rng.binomial(int(count), chance)
    early, late = knot.events - first, last - knot.events
    return early * np.log(flat / chance) + late * np.log((1.0 - flat) / (1.0 - chance))


@inlined
def _weight(steps: Steps, left: Knot, knot: Knot, right: Knot, fresh: bool) -> float:
    """Return the log of one over the density with which `knot` is proposed."""
    if steps.events.binned:
        return _allocate(steps, left, knot, right, fresh) - knot.log_density
    return -knot.log_density


@inlined
def _birth(steps: Steps) -> bool:
    k, new = steps.k[0], steps.spare[0]
    if k + 1 == steps.log_prior.size:
        return False
    _propose(steps, new, steps.rng.random())
    j = step_at(steps, new.position)
    left, right = steps.knots[j], steps.knots[j + 1]
    ratio = _weight(steps, left, new, right, True) - np.log(k + 1.0)
    before, new.score = score(steps, left, new), score(steps, new, right)
    ratio += steps.log_prior[k + 1] - steps.log_prior[k] + before + new.score - left.score
    if not accept(steps, JUMP, ratio):
        return False
    left.score = before
    insert(steps, j + 1, new)
    return True


@inlined
def _death(steps: Steps) -> bool:
    k = steps.k[0]
    if k == 0:
        return False
    j = 1 + int(k * steps.rng.random())
    left, old, right = steps.knots[j - 1], steps.knots[j], steps.knots[j + 1]
    merged = score(steps, left, right)
    ratio = steps.log_prior[k - 1] - steps.log_prior[k] + merged - left.score - old.score
    if not accept(steps, JUMP, ratio + np.log(k) - _weight(steps, left, old, right, False)):
        return False
    left.score = merged
    remove(steps, j)
    return True


@kernel
def jump(steps: Steps) -> None:
    """Go on adding changes, or removing them, until one is refused; then turn round.

    Keeping the direction leaves the posterior as it is, and crosses k faster than a random walk.
    """
    if not (_birth(steps) if steps.rising[0] else _death(steps)):
        steps.rising[0] = not steps.rising[0]


@kernel
def shift(steps: Steps, j: int) -> None:
    """Move change j anywhere between its neighbours, or by a step of any scale."""
    left, old, right, new = steps.knots[j - 1], steps.knots[j], steps.knots[j + 1], steps.spare[0]
    room, choice, where = right.rank - left.rank, 2.0 * steps.rng.random(), steps.rng.random()
    rank = left.rank + room * where
    if choice < 1.0:
        rank = old.rank + room * (where - 0.5) * (steps.events.before[-1] + 2.0) ** -(choice**2)
    if not left.rank < rank < right.rank:
        return
    _propose(steps, new, rank)
    ratio = _weight(steps, left, new, right, True) - _weight(steps, left, old, right, False)
    before, new.score = score(steps, left, new), score(steps, new, right)
    if accept(steps, SHIFT, ratio + before + new.score - left.score - old.score):
        left.score = before
        steps.knots[j] = new


@inlined
def _pair_weight(steps: Steps, left: Knot, one: Knot, two: Knot, right: Knot, fresh: bool) -> float:
    weight = _weight(steps, left, one, right, fresh) + _weight(steps, one, two, right, fresh)
    return weight + np.log(2.0 * np.sqrt(two.rank - one.rank))


@inlined
def _propose_pair(steps: Steps) -> bool:
    rank = steps.rng.random()
    later = rank + steps.rng.random() ** 2
    if later < 1.0:
        _propose(steps, steps.spare[0], rank)
        _propose(steps, steps.spare[1], later)
    return later < 1.0


@kernel
def _pair_birth(steps: Steps) -> None:
    k, one, two = steps.k[0], steps.spare[0], steps.spare[1]
    if k + 2 >= steps.log_prior.size or not _propose_pair(steps):
        return
    j = step_at(steps, one.position)
    left, right = steps.knots[j], steps.knots[j + 1]
    if not one.position < two.position < right.position:
        return
    ratio = _pair_weight(steps, left, one, two, right, True) - np.log(k + 1.0)
    before = score(steps, left, one)
    one.score, two.score = score(steps, one, two), score(steps, two, right)
    ratio += steps.log_prior[k + 2] - steps.log_prior[k] - left.score
    if accept(steps, JUMP, ratio + before + one.score + two.score):
        left.score = before
        insert(steps, j + 1, two)
        insert(steps, j + 1, one)


@kernel
def _pair_death(steps: Steps) -> None:
    k, knots = steps.k[0], steps.knots
    if k < 2:
        return
    j = 1 + int((k - 1) * steps.rng.random())
    left, one, two, right = knots[j - 1], knots[j], knots[j + 1], knots[j + 2]
    merged = score(steps, left, right)
    ratio = np.log(k - 1.0) - _pair_weight(steps, left, one, two, right, False)
    ratio += steps.log_prior[k - 2] - steps.log_prior[k] + merged
    if accept(steps, JUMP, ratio - left.score - one.score - two.score):
        left.score = merged
        remove(steps, j)
        remove(steps, j)


@kernel
def pair_jump(steps: Steps) -> None:
    """Add or remove a short burst or lull, neither end of which would be accepted alone."""
    if steps.rng.random() < 0.5:
        _pair_birth(steps)
    else:
        _pair_death(steps)


@kernel
def _fork(steps: Steps) -> None:
    k, knots, one, two = steps.k[0], steps.knots, steps.spare[0], steps.spare[1]
    if k == 0 or k + 1 == steps.log_prior.size or not _propose_pair(steps):
        return
    j = 1 + int(k * steps.rng.random())
    left, old, right = knots[j - 1], knots[j], knots[j + 1]
    if not left.position < one.position < two.position < right.position:
        return
    ratio = _pair_weight(steps, left, one, two, right, True)
    ratio += steps.log_prior[k + 1] - steps.log_prior[k] - _weight(steps, left, old, right, False)
    before = score(steps, left, one)
    one.score, two.score = score(steps, one, two), score(steps, two, right)
    if accept(steps, JUMP, ratio + before + one.score + two.score - left.score - old.score):
        left.score = before
        knots[j] = two
        insert(steps, j, one)


@kernel
def _join(steps: Steps) -> None:
    k, knots, new = steps.k[0], steps.knots, steps.spare[0]
    if k < 2:
        return
    j = 1 + int((k - 1) * steps.rng.random())
    left, one, two, right = knots[j - 1], knots[j], knots[j + 1], knots[j + 2]
    _propose(steps, new, steps.rng.random())
    if not left.position < new.position < right.position:
        return
    ratio = _weight(steps, left, new, right, True) + steps.log_prior[k - 1] - steps.log_prior[k]
    ratio -= _pair_weight(steps, left, one, two, right, False) + left.score + one.score + two.score
    before, new.score = score(steps, left, new), score(steps, new, right)
    if accept(steps, JUMP, ratio + before + new.score):
        left.score = before
        knots[j] = new
        remove(steps, j + 1)


@kernel
def fork_or_join(steps: Steps) -> None:
    """Replace one change by two, or two by one.

    A large count pins a lone change in its period, where two may lie almost anywhere.
    """
    if steps.rng.random() < 0.5:
        _fork(steps)
    else:
        _join(steps)


@kernel
def sweep(steps: Steps, count: int) -> None:
    """Make `count` sweeps, and leave the heights drawn."""
    for done in range(1, count + 1):
        for _ in range(JUMPS_PER_SWEEP):
            jump(steps)
        pair_jump(steps)
        if steps.events.binned:
            fork_or_join(steps)
        for j in range(1, steps.k[0] + 1):
            shift(steps, j)
        if steps.hyperprior.size or done == count:
            draw_heights(steps)
        if steps.hyperprior.size:
            draw_height_prior(steps)


@kernel
def advance(steps: Steps, count: int) -> None:
    sweep(steps, count)
    store(steps)
