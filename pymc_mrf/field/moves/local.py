"""Moves along one direction: segment rescales, single-site draws and the level."""

from typing import NamedTuple

import numpy as np

from pymc_mrf.field.moves.frames import draw_gamma_level, log_gamma_draw, shift
from pymc_mrf.field.moves.state import BLOCK, FREE_LEVEL, HINGE, OWN_LEVEL, TENT, Chain
from pymc_mrf.field.moves.target import (
    contrast,
    current,
    feasible,
    fill_intensity,
    log_target,
    sum_weights,
)
from pymc_mrf.field.names import GIBBS, HAMILTONIAN, LEVEL, SEGMENT
from pymc_mrf.mcmc.banded import PAD, WIDTH, add_scaled, copy, dot
from pymc_mrf.mcmc.compiled import MAX_EXPONENT, kernel
from pymc_mrf.mcmc.hamiltonian import decide
from pymc_mrf.mcmc.slicing import log_along, slice_step

TARGET_ACCEPTANCE = 0.35


class Line(NamedTuple):
    """`chain.work.direction`, which is zero outside the cells `start` to `stop - 1`."""

    start: int
    stop: int
    slope: float
    """Of the linear and quadratic terms along the line."""
    stiffness: float
    """Of the quadratic terms."""
    spread: float
    """About one standard deviation of the target. It does not depend on the field."""


@kernel
def prepare(chain: Chain) -> None:
    """Make the target local: draw an exposure for each normaliser, and note the anchors."""
    target, work, frame = chain.target, chain.work, current(chain)
    copy(chain.x, chain.trial)
    if not target.markov:
        return
    for a in range(len(target.anchors)):
        work.anchor_miss[a] = dot(target.anchors[a], chain.x) - frame.anchor_mean[a]
    copy(target.rate, work.rate)
    if target.has_mass:
        sums = target.sums
        top = fill_intensity(chain.x, work.intensity, target.level.mode == FREE_LEVEL)
        shift(chain.x, work.rate.size, -top)
        copy(chain.x, chain.trial)
        for j in range(sums.count.size):
            weights, first = sum_weights(sums, j), sums.first[j]
            exposure = np.exp(max(log_gamma_draw(chain.rng, -sums.count[j]), -MAX_EXPONENT))
            add_scaled(exposure / dot(weights, work.intensity[first:]), weights, work.rate[first:])


@kernel
def _measure(chain: Chain, start: int, stop: int) -> Line:
    target, frame, direction, x = chain.target, current(chain), chain.work.direction, chain.x
    rows, weights, centre = chain.expansion.rows, frame.weights, frame.centre
    along = direction[start:stop]
    slope = dot(along, target.linear[start:])
    stiffness = other = 0.0
    for t in range(len(weights)):
        is_quadratic = t < len(target.quadratic.weight)
        for i in range(max(start - PAD, 0), stop):
            change = contrast(rows, t, i, direction)
            if is_quadratic:
                value = contrast(rows, t, i, x) - contrast(rows, t, i, centre)
                slope -= weights[t, i] * change * value
                stiffness += weights[t, i] * change**2
            else:
                other += weights[t, i] * change**2
    for a in range(len(target.anchors)):
        change = dot(along, target.anchors[a, start:])
        slope -= change * chain.work.anchor_miss[a]
        stiffness += change**2
    diagonal, columns = chain.expansion.diagonal, chain.expansion.columns
    for i in range(start, stop):
        other += diagonal[i] * direction[i] ** 2
    if target.has_outcomes:
        for i in range(start, stop):
            other += frame.fidelity[0] * chain.expansion.outcome_diagonal[i] * direction[i] ** 2
    if not target.markov:
        for a in range(len(columns)):
            other += dot(along, columns[a, start:]) ** 2
    return Line(start, stop, slope, stiffness, 1.0 / np.sqrt(stiffness + other + 1e-4))


@log_along.register(Chain)
def _log_along(chain: Chain, line: Line, step: float) -> float:
    """Move `chain.trial` along the line; return the log target there, up to a constant."""
    target, direction, x, trial = chain.target, chain.work.direction, chain.x, chain.trial
    for i in range(line.start, line.stop):
        trial[i] = x[i] + step * direction[i]
    if not feasible(target, trial, line.start, line.stop):
        return -np.inf
    if not target.markov:
        return log_target(chain, current(chain), trial, True)
    total = step * (line.slope - 0.5 * step * line.stiffness)
    rate, rows, offset = chain.work.rate, target.soft.rows, target.soft.offset
    for i in range(line.start, line.stop):
        if rate[i] > 0.0:
            total -= rate[i] * np.exp(trial[i])
    for t in range(len(offset)):
        for i in range(max(line.start - PAD, 0), line.stop):
            total -= np.exp(contrast(rows, t, i, trial) + offset[t, i])
    return total


@kernel
def _settle(chain: Chain, line: Line, step: float) -> None:
    direction, anchors, x = chain.work.direction, chain.target.anchors, chain.x
    for a in range(len(anchors)):
        change = dot(direction[line.start : line.stop], anchors[a, line.start :])
        chain.work.anchor_miss[a] += step * change
    for i in range(line.start, line.stop):
        x[i] += step * direction[i]
        chain.trial[i], direction[i] = x[i], 0.0


@kernel
def _draw_segment(chain: Chain, shape: int) -> tuple[int, int]:
    """Lay a shape of log-uniform length in `direction`. It may hang over an end, and is cut."""
    position, direction, rng = chain.target.position, chain.work.direction, chain.rng
    size = position.size
    length = int(np.exp(rng.random() * np.log(size + 1.0)))
    start = int(rng.random() * (size + length - 1)) - length + 1
    start, stop = max(start, 0), min(start + length, size)
    peak = (start + stop) // 2
    if shape == HINGE:
        start, stop, peak = (
            (0, length, 0) if rng.random() < 0.5 else (size - length, size, size - 1)
        )
    for i in range(start, stop):
        foot = start - 1 if i < peak else stop
        if shape == BLOCK or i == peak or foot < 0 or foot == size:
            direction[i] = 1.0
        else:
            direction[i] = (position[i] - position[foot]) / (position[peak] - position[foot])
    return start, stop


@kernel
def segment_move(chain: Chain) -> None:
    """Rescale the intensity on a segment, by a factor that is symmetric on the log scale."""
    tuning, rng = chain.tuning[0], chain.rng
    pick = rng.random()
    shape = BLOCK if pick < 0.4 else TENT if pick < 0.8 else HINGE
    start, stop = _draw_segment(chain, shape)
    line = _measure(chain, start, stop)
    step = tuning.segment_scale[shape] * line.spread * rng.standard_normal()
    log_ratio = log_along(chain, line, step) - log_along(chain, line, 0.0)
    accepted, probability = decide(chain, SEGMENT, log_ratio)
    _settle(chain, line, step if accepted else 0.0)
    tuning.segment_scale[shape] *= np.exp(tuning.gain * (probability - TARGET_ACCEPTANCE))


@kernel
def _gibbs_draw(chain: Chain, site: int) -> None:
    """Draw one cell given the rest: a gamma draw if nothing ties it to them, else a slice."""
    target, work = chain.target, chain.work
    work.direction[site] = 1.0
    line = _measure(chain, site, site + 1)
    if target.markov and target.alone[site]:
        drawn = log_gamma_draw(chain.rng, target.linear[site]) - np.log(work.rate[site])
        step = drawn - chain.x[site]
    else:
        step = slice_step(chain, line)
    _settle(chain, line, step)
    decide(chain, GIBBS, 0.0)


@kernel
def gibbs_moves(chain: Chain, count: int) -> None:
    """Draw `count` cells in turn from a random one on, colour by colour."""
    size = chain.target.linear.size
    site = int(chain.rng.random() * size)
    for _ in range(count):
        _gibbs_draw(chain, site)
        site = site + WIDTH if site + WIDTH < size else (site % WIDTH + 1) % min(WIDTH, size)


@kernel
def level_move(chain: Chain) -> None:
    """Redraw the total intensity, leaving the cell probabilities as they are.

    Interactions depend on contrasts only, so under a gamma prior the total is gamma distributed.
    A normal prior, outcomes or a foreign term call for a Metropolis step instead.
    """
    target, tuning, frame = chain.target, chain.tuning[0], current(chain)
    if target.level.mode != OWN_LEVEL:
        decide(chain, LEVEL, 0.0)  # `restore_level` draws it at the end of every sweep
    elif target.level.shape > 0.0 and not (target.foreign.address or target.has_outcomes):
        draw_gamma_level(chain, chain.x, target.linear.sum() + target.sums.count.sum(), target.rate)
        decide(chain, LEVEL, 0.0)
    elif not tuning.enabled[HAMILTONIAN] or chain.rng.random() < 0.5:
        copy(chain.x, chain.trial)
        shift(chain.trial, target.linear.size, tuning.level_scale * chain.rng.standard_normal())
        before = log_target(chain, frame, chain.x, True)
        accepted, probability = decide(
            chain, LEVEL, log_target(chain, frame, chain.trial, True) - before
        )
        if accepted:
            copy(chain.trial, chain.x)
        tuning.level_scale *= np.exp(2 * tuning.gain * (probability - TARGET_ACCEPTANCE))
