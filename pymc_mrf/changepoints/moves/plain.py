"""Green's (1995) four moves, which keep the heights and so suit any further likelihood.

They read exact times only. Each is reversible, so it can be a proposal for the remaining terms.
"""

import numpy as np

from pymc_mrf.changepoints.moves.heights import draw_height_prior
from pymc_mrf.changepoints.moves.state import (
    JUMP,
    SHIFT,
    Knot,
    Steps,
    accept,
    insert,
    place,
    remove,
    step_at,
    store,
)
from pymc_mrf.mcmc.compiled import inlined, kernel

MOVES_PER_SWEEP = 10


def jump_chances(log_weights: np.ndarray) -> np.ndarray:
    """Return the chances of a birth and a death at each k: as large as leaves 0.1 for the rest."""
    rises = np.diff(log_weights)
    chances = np.exp(np.minimum([[*rises, -np.inf], [-np.inf, *-rises]], 0)).T
    return 0.9 * chances / chances.sum(axis=1).max()


@inlined
def _term(steps: Steps, left: Knot, right: Knot, level: Knot) -> float:
    """Return the log prior and likelihood of a step that has the height of `level`."""
    shape = steps.values.shape[0] + (right.events - left.events)
    rate = steps.values.rate[0] + (right.exposure - left.exposure)
    return steps.constant[0] + (shape - 1.0) * level.log_height - rate * level.height


@inlined
def _set_height(knot: Knot, log_height: float) -> None:
    knot.height, knot.log_height = np.exp(log_height), log_height


@inlined
def _rescale(steps: Steps, reach: float) -> bool:
    j, new = int((steps.k[0] + 1) * steps.rng.random()), steps.spare[0]
    left, right, change = steps.knots[j], steps.knots[j + 1], reach * (steps.rng.random() - 0.5)
    _set_height(new, left.log_height + change)
    ratio = _term(steps, left, right, new) - _term(steps, left, right, left) + change
    if not accept(steps, SHIFT, ratio):
        return False
    left.height, left.log_height = new.height, new.log_height
    return True


@inlined
def _shift(steps: Steps, reach: float) -> bool:
    j, new = 1 + int(steps.k[0] * steps.rng.random()), steps.spare[0]
    left, old, right = steps.knots[j - 1], steps.knots[j], steps.knots[j + 1]
    start, end = left.position, right.position
    centre = old.position if reach < 1.0 else (start + end) / 2
    position = centre + reach * (end - start) * (steps.rng.random() - 0.5)
    if not start < position < end:
        return False
    place(steps.events, new, position)
    gaps = (position - start) * (end - position) / ((old.position - start) * (end - old.position))
    ratio = (new.events - old.events) * (left.log_height - old.log_height) + np.log(gaps)
    ratio -= (new.exposure - old.exposure) * (left.height - old.height)
    if not accept(steps, SHIFT, ratio):
        return False
    old.position, old.events, old.exposure = position, new.events, new.exposure
    return True


@inlined
def _birth_ratio(
    steps: Steps, k: int, left: Knot, knot: Knot, right: Knot, early: Knot, whole: Knot
) -> float:
    """Return the log ratio for splitting the height of `whole` into those of `early` and `knot`."""
    edges, chances = steps.events.edges, steps.plain_chances
    ratio = _term(steps, left, knot, early) + _term(steps, knot, right, knot)
    ratio += steps.log_prior[k + 1] - steps.log_prior[k] - _term(steps, left, right, whole)
    gaps = (knot.position - left.position) * (right.position - knot.position)
    gaps /= right.position - left.position
    proposal = chances[k + 1, 1] * (edges[-1] - edges[0]) / (chances[k, 0] * (k + 1))
    jacobian = (early.height + knot.height) ** 2 / whole.height
    return ratio + np.log(gaps * proposal * jacobian)


@inlined
def _birth(steps: Steps) -> bool:
    edges, new, early = steps.events.edges, steps.spare[0], steps.spare[1]
    place(steps.events, new, edges[0] + (edges[-1] - edges[0]) * steps.rng.random())
    j = step_at(steps, new.position)
    left, right, u = steps.knots[j], steps.knots[j + 1], steps.rng.random()
    share, rise = (
        (new.position - left.position) / (right.position - left.position),
        np.log(1 / u - 1),
    )
    _set_height(early, left.log_height - (1.0 - share) * rise)
    _set_height(new, left.log_height + share * rise)
    if not accept(steps, JUMP, _birth_ratio(steps, steps.k[0], left, new, right, early, left)):
        return False
    left.height, left.log_height = early.height, early.log_height
    insert(steps, j + 1, new)
    return True


@inlined
def _death(steps: Steps) -> bool:
    j, whole = 1 + int(steps.k[0] * steps.rng.random()), steps.spare[0]
    left, old, right = steps.knots[j - 1], steps.knots[j], steps.knots[j + 1]
    share = (old.position - left.position) / (right.position - left.position)
    _set_height(whole, share * left.log_height + (1.0 - share) * old.log_height)
    if not accept(steps, JUMP, -_birth_ratio(steps, steps.k[0] - 1, left, old, right, left, whole)):
        return False
    left.height, left.log_height = whole.height, whole.log_height
    remove(steps, j)
    return True


@kernel
def move(steps: Steps, reach: float) -> bool:
    """Try one move, and return whether it was accepted. Green's `reach` is one."""
    k, choice = steps.k[0], steps.rng.random()
    birth, death = steps.plain_chances[k, 0], steps.plain_chances[k, 1]
    if choice < birth:
        return _birth(steps)
    if choice < birth + death:
        return _death(steps)
    if k and choice < (1.0 + birth + death) / 2:
        return _shift(steps, reach)
    return _rescale(steps, reach)


@kernel
def sweep(steps: Steps, count: int) -> None:
    for _ in range(count):
        for _ in range(MOVES_PER_SWEEP):
            move(steps, 1.0)
        if steps.hyperprior.size:
            draw_height_prior(steps)


@kernel
def advance(steps: Steps, count: int) -> None:
    sweep(steps, count)
    store(steps)


@kernel
def propose(steps: Steps) -> bool:
    """Make one move of any scale. If it changes anything, write the variables."""
    if steps.hyperprior.size and steps.rng.random() < 1 / MOVES_PER_SWEEP:
        draw_height_prior(steps)
    elif not move(steps, min(100.0 ** (1.0 - 2.0 * steps.rng.random()), 1.0)):
        return False
    store(steps)
    return True
