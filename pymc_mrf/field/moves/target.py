"""The log target of a chain, its gradient, and its walls."""

import numpy as np

from pymc_mrf.field.moves.state import (
    FREE_LEVEL,
    PINNED_LEVEL,
    Chain,
    Frame,
    Moments,
    Outcomes,
    Stencil,
    Sums,
    Target,
)
from pymc_mrf.mcmc.banded import WIDTH, add_scaled, copy, dot
from pymc_mrf.mcmc.compiled import call_python, exp, kernel
from pymc_mrf.mcmc.responses import log_responses


@kernel
def current(chain: Chain) -> Frame:
    return chain.second if chain.active[0] else chain.first


@kernel
def spare(chain: Chain) -> Frame:
    return chain.first if chain.active[0] else chain.second


@kernel
def contrast(rows: np.ndarray, t: int, i: int, x: np.ndarray) -> float:
    near = rows[t, 0, i] * x[i] + rows[t, 1, i] * x[i + 1]
    return near + rows[t, 2, i] * x[i + 2] + rows[t, 3, i] * x[i + 3]


@kernel
def contrasts(rows: np.ndarray, t: int, x: np.ndarray, out: np.ndarray) -> None:
    for i in range(rows.shape[2]):
        out[i] = contrast(rows, t, i, x)


@kernel
def push(rows: np.ndarray, t: int, force: np.ndarray, gradient: np.ndarray) -> None:
    """Add the transpose of one term's rows, applied to `force`, to `gradient`."""
    for j in range(WIDTH):
        ahead = gradient[j:]
        for i in range(rows.shape[2]):
            ahead[i] += rows[t, j, i] * force[i]


@kernel
def feasible(target: Target, x: np.ndarray, start: int, stop: int) -> bool:
    """Whether `x` respects every wall that involves cells `start` to `stop - 1`."""
    rows, offset, weight = target.walls.rows, target.walls.offset, target.walls.weight
    for t in range(weight.shape[0]):
        is_valley = target.unimodal and t == weight.shape[0] - 1
        fallen = False
        for i in range(max(start - WIDTH + 1, 0), min(stop + 1, weight.shape[1])):
            if weight[t, i] > 0.0:
                slack = contrast(rows, t, i, x) + offset[t, i]
                if (fallen and slack > 0.0) if is_valley else not slack >= 0.0:
                    return False
                fallen = fallen or slack < 0.0
    return True


@kernel
def fill_intensity(x: np.ndarray, intensity: np.ndarray, relative: bool) -> float:
    """Exponentiate `x`, if `relative` after taking off its maximum, which is returned."""
    top = -np.inf if relative else 0.0
    if relative:
        for i in range(intensity.size):
            top = max(top, x[i])
    for i in range(intensity.size):
        intensity[i] = exp(x[i] - top)
    return top


@kernel
def sum_weights(sums: Sums, j: int) -> np.ndarray:
    return sums.weights[sums.bounds[j] : sums.bounds[j + 1]]


@kernel
def _log_sums(sums: Sums, intensity: np.ndarray, top: float, outflow: np.ndarray) -> float:
    total = 0.0
    for j in range(sums.count.size):
        weights, first = sum_weights(sums, j), sums.first[j]
        mass = dot(weights, intensity[first:])
        if not mass > 0.0:
            return -np.inf
        total += sums.count[j] * (np.log(mass) + top)
        add_scaled(-sums.count[j] / mass, weights, outflow[first:])
    return total


@kernel
def _log_moments(moments: Moments, intensity: np.ndarray, outflow: np.ndarray) -> float:
    total = 0.0
    for j in range(moments.observed.size):
        values, mass = moments.values[j], intensity.sum()
        mean = dot(values, intensity) / mass
        miss = mean - moments.observed[j]
        total -= 0.5 * moments.precision[j] * miss**2
        force = moments.precision[j] * miss / mass
        for i in range(values.size):
            outflow[i] += force * (values[i] - mean)
    return total


@kernel
def _log_masses(chain: Chain, x: np.ndarray, gradient: np.ndarray) -> float:
    target, intensity, outflow = chain.target, chain.work.intensity, chain.work.outflow
    top = fill_intensity(x, intensity, target.level.mode == FREE_LEVEL)
    copy(target.rate, outflow)
    total = _log_sums(target.sums, intensity, top, outflow) - dot(target.rate, intensity)
    total += _log_moments(target.moments, intensity, outflow)
    for i in range(intensity.size):
        gradient[i] -= outflow[i] * intensity[i]
    return total


@kernel
def measure_outcomes(outcomes: Outcomes, x: np.ndarray) -> float:
    """Return the log likelihood at unit fidelity, filling in the scores and the information."""
    predictor, offset = outcomes.predictor, outcomes.offset
    load, cell = outcomes.load, outcomes.cell
    for i in range(cell.size):
        predictor[i] = offset[i] + load[i] * x[cell[i]]
    return log_responses(outcomes.responses, predictor, outcomes.score, outcomes.information)


@kernel
def _log_outcomes(
    outcomes: Outcomes, fidelity: float, x: np.ndarray, gradient: np.ndarray
) -> float:
    total = measure_outcomes(outcomes, x)
    score, load, cell = outcomes.score, outcomes.load, outcomes.cell
    for i in range(cell.size):
        score[i] *= fidelity
        gradient[cell[i]] += load[i] * score[i]
    return fidelity * total


@kernel
def _log_soft(soft: Stencil, x: np.ndarray, force: np.ndarray, gradient: np.ndarray) -> float:
    total, offset = 0.0, soft.offset
    for t in range(offset.shape[0]):
        contrasts(soft.rows, t, x, force)
        for i in range(offset.shape[1]):
            force[i] = -exp(force[i] + offset[t, i])
            total += force[i]
        push(soft.rows, t, force, gradient)
    return total


@kernel
def deviation_from_centre(chain: Chain, frame: Frame, x: np.ndarray) -> np.ndarray:
    deviation = chain.work.deviation
    copy(x, deviation)
    add_scaled(-1.0, frame.centre, deviation)
    return deviation


@kernel
def log_quadratic(chain: Chain, frame: Frame, x: np.ndarray, gradient: np.ndarray) -> float:
    """Return the quadratic terms of the stencil, adding their gradient to `gradient`."""
    rows, weights, force = chain.target.quadratic.rows, frame.weights, chain.work.force
    deviation = deviation_from_centre(chain, frame, x)
    total = 0.0
    for t in range(rows.shape[0]):
        contrasts(rows, t, deviation, force)
        for i in range(rows.shape[2]):
            total -= 0.5 * weights[t, i] * force[i] ** 2
            force[i] *= -weights[t, i]
        push(rows, t, force, gradient)
    return total


@kernel
def log_anchors(target: Target, frame: Frame, x: np.ndarray, gradient: np.ndarray) -> float:
    total = 0.0
    for a in range(target.anchors.shape[0]):
        miss = dot(target.anchors[a], x) - frame.anchor_mean[a]
        total -= 0.5 * miss**2
        add_scaled(-miss, target.anchors[a], gradient)
    return total


@kernel
def log_remainder(
    chain: Chain, frame: Frame, x: np.ndarray, gradient: np.ndarray, with_foreign: bool
) -> float:
    """Return all but the quadratic terms and the walls, and set `gradient` to match."""
    target, level = chain.target, chain.target.level
    size = target.linear.size
    if level.mode == PINNED_LEVEL:
        shift, shifted = level.mean - dot(level.weights, x), chain.work.shifted
        for i in range(size):
            shifted[i] = x[i] + shift
        x = shifted
    copy(target.linear, gradient)
    total = dot(target.linear, x) + log_anchors(target, frame, x, gradient)
    total += _log_soft(target.soft, x, chain.work.force, gradient)
    if target.has_mass:
        total += _log_masses(chain, x, gradient)
    if target.has_outcomes:
        total += _log_outcomes(target.outcomes, frame.fidelity[0], x, gradient)
    if with_foreign and target.foreign.address:
        copy(x[:size], target.foreign.x)
        call_python(target.foreign.address)
        total += target.foreign.value[0]
        add_scaled(1.0, target.foreign.gradient, gradient)
    if level.mode == PINNED_LEVEL:
        add_scaled(-gradient.sum(), level.weights, gradient)
    return total


@kernel
def log_target(chain: Chain, frame: Frame, x: np.ndarray, with_foreign: bool) -> float:
    """Return the log target inside the walls, leaving its gradient in `chain.work.gradient`."""
    gradient = chain.work.gradient
    remainder = log_remainder(chain, frame, x, gradient, with_foreign)
    return remainder + log_quadratic(chain, frame, x, gradient)
