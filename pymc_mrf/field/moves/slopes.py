"""The move of a likelihood's coefficients, which carries the field along.

Coefficients and field explain the same data, so either one pins the other. The field therefore
follows the coefficients as the frame's mean would, which leaves them nearly their marginal spread.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.field.moves.frames import refresh, restore_level
from pymc_mrf.field.moves.state import Chain
from pymc_mrf.field.moves.target import current, feasible, log_target
from pymc_mrf.mcmc.banded import Factor, add_scaled, colour, copy, dot, pull_back, whiten
from pymc_mrf.mcmc.compiled import Foreign, call_python, exp, kernel
from pymc_mrf.mcmc.hamiltonian import arrive, depart, drift, rotate, whole_move


class Spells(NamedTuple):
    """Times at risk, each from an entry (row 0) to an exit (row 1)."""

    events: np.ndarray
    cells: np.ndarray
    shares: np.ndarray
    """How far into its cell each end lies, as a part of the cell's width."""


class Slopes(NamedTuple):
    """Coefficients that add `value @ design` to the offsets of the outcomes or of the spells."""

    value: np.ndarray
    design: np.ndarray
    offset: np.ndarray
    prior_mean: np.ndarray
    prior_precision: np.ndarray
    foreign: Foreign
    """The terms of the coefficients that are not normal priors. They do not involve the field."""
    spells: Spells


class Coupling(NamedTuple):
    """How the expansion, which was made at `point`, changes with the coefficients."""

    point: np.ndarray
    gradient: np.ndarray
    cross: np.ndarray
    """Minus the second derivatives in a coefficient (row) and a cell, at unit fidelity."""
    response: np.ndarray
    """How far the current frame's mean falls as each coefficient rises."""


class SlopeWork(NamedTuple):
    held: np.ndarray
    """The coefficients that go with the chain's field."""
    z: np.ndarray
    momentum: np.ndarray
    gradient: np.ndarray
    risk: np.ndarray
    cumulative: np.ndarray


class Carriage(NamedTuple):
    """The coefficients as a chain of their own, whose frame is `factor` about their point."""

    field: Chain
    slopes: Slopes
    coupling: Coupling
    other_rate: np.ndarray
    """The target's rate without the spells."""
    carried: np.ndarray
    """How far the field falls as each coefficient rises."""
    factor: Factor
    work: SlopeWork
    tuning: np.ndarray
    tally: np.ndarray
    rng: np.random.Generator


@kernel
def expose(spells: Spells, weights: np.ndarray, out: np.ndarray) -> None:
    """Put in `out` the weighted sum of the parts of each cell that the spells cover."""
    cells, shares = spells.cells, spells.shares
    out[:] = 0.0
    for i in range(weights.size):
        out[cells[1, i]] += weights[i]
        out[cells[0, i]] -= weights[i]
    beyond = 0.0
    for c in range(out.size - 1, -1, -1):
        out[c], beyond = beyond, beyond + out[c]
    for i in range(weights.size):
        out[cells[1, i]] += weights[i] * shares[1, i]
        out[cells[0, i]] -= weights[i] * shares[0, i]


@kernel
def accumulate(spells: Spells, intensity: np.ndarray, below: np.ndarray, risk: np.ndarray) -> None:
    """Multiply each spell's `risk` by the intensity that it covers. `below` is scratch space."""
    cells, shares, total = spells.cells, spells.shares, 0.0
    for c in range(intensity.size):
        below[c] = total
        total += intensity[c]
    for i in range(risk.size):
        first, last = cells[0, i], cells[1, i]
        ends = shares[1, i] * intensity[last] - shares[0, i] * intensity[first]
        risk[i] *= below[last] - below[first] + ends


@kernel
def apply_slopes(carriage: Carriage) -> float:
    """Bring the target up to date with the coefficients; return the spells' term in them alone."""
    slopes, target = carriage.slopes, carriage.field.target
    offset = target.outcomes.offset if target.has_outcomes else carriage.work.risk
    copy(slopes.offset, offset)
    for a in range(slopes.value.size):
        add_scaled(slopes.value[a], slopes.design[a], offset)
    if target.has_outcomes:
        return 0.0
    total, rate, other = dot(slopes.spells.events, offset), target.rate, carriage.other_rate
    for i in range(offset.size):
        offset[i] = exp(offset[i])
    expose(slopes.spells, offset, rate)
    for c in range(rate.size):
        rate[c] = other[c] + (0.0 if rate[c] < 0.0 else rate[c])
    return total


@kernel
def _scores(carriage: Carriage) -> np.ndarray:
    """After `log_target`, return the slope of the log likelihood in each offset."""
    spells, outcomes = carriage.slopes.spells, carriage.field.target.outcomes
    if outcomes.cell.size:
        return outcomes.score
    score, events = carriage.work.risk, spells.events
    accumulate(spells, carriage.field.work.intensity, carriage.work.cumulative, score)
    for i in range(score.size):
        score[i] = events[i] - score[i]
    return score


@kernel
def log_carried(carriage: Carriage) -> float:
    """Carry the field to the coefficients' value, in `trial`; return the joint log density.

    Its gradient in the coefficients is left in `carriage.work.gradient`.
    """
    chain, slopes, gradient = carriage.field, carriage.slopes, carriage.work.gradient
    copy(chain.x, chain.trial)
    for a in range(slopes.value.size):
        add_scaled(carriage.work.held[a] - slopes.value[a], carriage.carried[a], chain.trial)
    total = apply_slopes(carriage)
    total += log_target(chain, current(chain), chain.trial, True)
    if slopes.foreign.address:
        call_python(slopes.foreign.address)
        total += slopes.foreign.value[0]
    copy(slopes.foreign.gradient, gradient)
    score = _scores(carriage)
    for a in range(slopes.value.size):
        miss = slopes.value[a] - slopes.prior_mean[a]
        total -= 0.5 * slopes.prior_precision[a] * miss**2
        gradient[a] += dot(slopes.design[a], score) - slopes.prior_precision[a] * miss
        gradient[a] -= dot(carriage.carried[a], chain.work.gradient)
    return total


@kernel
def measure_response(carriage: Carriage) -> None:
    coupling, frame = carriage.coupling, current(carriage.field)
    refresh(carriage.field, frame)
    for a in range(coupling.point.size):
        coupling.response[a, :] = 0.0
        add_scaled(frame.fidelity[0], coupling.cross[a], coupling.response[a])
        pull_back(frame.factor, coupling.response[a])
        colour(frame.factor, coupling.response[a])


@kernel
def shift_expansion(carriage: Carriage) -> None:
    coupling, gradient = carriage.coupling, carriage.field.expansion.outcome_gradient
    copy(coupling.gradient, gradient)
    for a in range(coupling.point.size):
        add_scaled(coupling.point[a] - carriage.slopes.value[a], coupling.cross[a], gradient)


@depart.register(Carriage)
def _depart(carriage: Carriage, frame: Carriage) -> float:
    z = carriage.work.z
    copy(carriage.slopes.value, z)
    add_scaled(-1.0, carriage.coupling.point, z)
    whiten(carriage.factor, z)
    return log_carried(carriage)


@drift.register(Carriage)
def _drift(carriage: Carriage, frame: Carriage, angle: float, is_last: bool) -> float:
    work, value = carriage.work, carriage.slopes.value
    rotate(work.z, work.momentum, np.cos(angle), np.sin(angle))
    copy(work.z, work.gradient)
    colour(carriage.factor, work.gradient)
    for a in range(value.size):
        value[a] = carriage.coupling.point[a] + work.gradient[a]
    return log_carried(carriage)


@arrive.register(Carriage)
def _arrive(carriage: Carriage, turn: float) -> None:
    chain, value, held = carriage.field, carriage.slopes.value, carriage.work.held
    if not feasible(chain.target, chain.trial, 0, chain.trial.size):
        return
    copy(chain.trial, chain.x)
    restore_level(chain, chain.x)
    for a in range(value.size):
        add_scaled(held[a] - value[a], carriage.coupling.response[a], current(chain).mean)
    shift_expansion(carriage)
    copy(value, held)


@kernel
def slope_move(carriage: Carriage) -> None:
    """Update the coefficients and the field together, in place."""
    value, held = carriage.slopes.value, carriage.work.held
    measure_response(carriage)
    copy(value, held)
    whole_move(carriage, carriage, value.size)
    if value[0] != held[0]:
        copy(held, value)
        apply_slopes(carriage)
