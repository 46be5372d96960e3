"""Moves along one direction: a connected patch, one site, or a whole component."""

from typing import NamedTuple

import numpy as np

from pymc_mrf.field.names import GIBBS, LEVEL
from pymc_mrf.field.sparse.moves.state import Block
from pymc_mrf.field.sparse.moves.target import log_foreign
from pymc_mrf.mcmc.banded import add_scaled, copy
from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.hamiltonian import decide
from pymc_mrf.mcmc.responses import log_response
from pymc_mrf.mcmc.slicing import log_along, slice_step

TARGET_ACCEPTANCE = 0.35


class Line(NamedTuple):
    """`work.direction`, with the lengths of the lists `work.support` and `work.touched`."""

    support: int
    touched: int
    slope: float
    """Of the normal rows along the line."""
    stiffness: float
    spread: float
    """About one standard deviation of the target. It does not depend on the state."""


@kernel
def _grow_patch(block: Block, seed: int, length: int, start: int) -> int:
    """List the `length` sites nearest to `seed` in `work.support[start:]`; return the end."""
    neighbours, support = block.neighbourhood.neighbours, block.work.support
    is_reached, stop = block.work.is_reached, start + 1
    support[start], is_reached[seed] = seed, True
    for i in range(start, start + length):
        if i == stop or stop == start + length:
            break
        for j in range(neighbours.starts[support[i]], neighbours.starts[support[i] + 1]):
            site = neighbours.members[j]
            if not is_reached[site] and stop < start + length:
                support[stop], is_reached[site] = site, True
                stop += 1
    for i in range(start, stop):
        is_reached[support[i]] = False
    return stop


@kernel
def _lay_direction(block: Block, seed: int, length: int) -> int:
    """Raise a patch. Under a pin, lower another to match. Return the length of the support."""
    work, pin, share = block.work, block.neighbourhood.pin[seed], block.neighbourhood.share
    middle, raised = _grow_patch(block, seed, length, 0), 0.0
    for site in work.support[:middle]:
        work.direction[site] = 1.0
        raised += share[site]
    if pin < 0:
        return middle
    columns = block.target.columns
    pinned = columns.members[columns.starts[pin] : columns.starts[pin + 1]]
    other = np.int64(pinned[int(block.rng.random() * pinned.size)])
    stop, lowered = _grow_patch(block, other, length, middle), 0.0
    for site in work.support[middle:stop]:
        lowered += share[site]
    listed = middle
    for i in range(middle, stop):
        site = work.support[i]
        if work.direction[site] == 0.0:
            work.support[listed] = site
            listed += 1
        work.direction[site] -= raised / lowered
    return listed


@kernel
def _measure(block: Block, support: int) -> Line:
    target, work, near = block.target, block.work, block.neighbourhood
    touched = 0
    for site in work.support[:support]:
        for j in range(near.entries.starts[site], near.entries.starts[site + 1]):
            r = near.rows[j]
            if not work.is_touched[r]:
                work.touched[touched], work.is_touched[r], work.change[r] = r, True, 0.0
                touched += 1
            work.change[r] += work.direction[site] * target.entries[near.entries.members[j]]
    slope = stiffness = other = 0.0
    for r in work.touched[:touched]:
        if r >= target.normal.value.size:
            other += block.expansion.weights[r] * work.change[r] ** 2
        elif r >= target.pins:
            force = target.normal.size[r] * work.change[r]
            slope += force * (target.normal.value[r] - work.predictor[r])
            stiffness += force * work.change[r]
    return Line(support, touched, slope, stiffness, 1.0 / np.sqrt(stiffness + other + 1e-4))


@log_along.register(Block)
def _log_along(block: Block, line: Line, step: float) -> float:
    target, work = block.target, block.work
    total = step * (line.slope - 0.5 * step * line.stiffness)
    a = target.normal.value.size
    b = a + target.poisson.value.size
    for r in work.touched[: line.touched]:
        if a <= r < b + target.binomial.value.size:
            responses, row = (target.poisson, r - a) if r < b else (target.binomial, r - b)
            total += log_response(responses, row, work.predictor[r] + step * work.change[r])[0]
    if target.foreign.address:
        copy(block.x, block.trial)
        add_scaled(step, work.direction, block.trial)
        total += log_foreign(target, block.trial)
    return total


@kernel
def _settle(block: Block, line: Line, step: float) -> None:
    work = block.work
    for site in work.support[: line.support]:
        block.x[site] += step * work.direction[site]
        work.direction[site] = 0.0
    for r in work.touched[: line.touched]:
        work.predictor[r] += step * work.change[r]
        work.is_touched[r] = False


@kernel
def local_move(block: Block, move: int, seed: int) -> None:
    """Make a move of one kind at `seed`. `work.predictor` must be that of the state."""
    tuning, rng, length = block.tuning[0], block.rng, block.x.size
    if move == LEVEL and block.neighbourhood.pin[seed] >= 0:
        decide(block, LEVEL, 0.0)
        return
    if move != LEVEL:
        length = 1 if move == GIBBS else int(np.exp(rng.random() * np.log(length + 1.0)))
    line = _measure(block, _lay_direction(block, seed, length))
    if move == GIBBS:
        # A site that is set against itself under a pin has nowhere to go.
        _settle(block, line, slice_step(block, line) if block.work.direction[seed] else 0.0)
        decide(block, GIBBS, 0.0)
        return
    step = tuning.scale[move] * line.spread * rng.standard_normal()
    log_ratio = log_along(block, line, step) - log_along(block, line, 0.0)
    accepted, probability = decide(block, move, log_ratio)
    _settle(block, line, step if accepted else 0.0)
    tuned = tuning.scale[move] * np.exp(tuning.gain * (probability - TARGET_ACCEPTANCE))
    tuning.scale[move] = min(tuned, 10.0)
