"""The Gaussian that approximates the target, and the level that goes with it."""

import numpy as np

from pymc_mrf.field.moves.bending import aim_bends, bend, straighten, straighten_gradient
from pymc_mrf.field.moves.folding import fold, slack_scale, unfold, unfold_gradient
from pymc_mrf.field.moves.state import OWN_LEVEL, Chain, Frame
from pymc_mrf.field.moves.target import (
    contrasts,
    deviation_from_centre,
    fill_intensity,
    log_target,
    push,
)
from pymc_mrf.mcmc.banded import (
    add_scaled,
    colour,
    copy,
    dot,
    downdate,
    factorise,
    pull_back,
    whiten,
)
from pymc_mrf.mcmc.compiled import kernel


@kernel
def refresh(chain: Chain, frame: Frame) -> None:
    """Bring the frame's Gaussian up to date with its smoothing parameters."""
    if not np.isnan(frame.log_det[0]):
        return
    expansion, diagonal = chain.expansion, chain.work.outflow
    weigh_rows(chain, frame)
    # The band must be invertible without the dense columns.
    ridge = min(1e-3, 0.1 * frame.precision[0] / expansion.roughness) / diagonal.size
    copy(expansion.diagonal, diagonal)
    add_scaled(frame.fidelity[0], expansion.outcome_diagonal, diagonal)
    for i in range(diagonal.size):
        diagonal[i] = max(diagonal[i], ridge)
    frame.log_det[0] = factorise(
        frame.factor, diagonal, expansion.rows, frame.weights, expansion.columns
    )
    relieved = downdate(frame.factor, expansion.relief)
    frame.log_det[0] -= np.log(frame.factor.stretch[0])
    _place_mean(chain, frame, diagonal, relieved)
    aim_bends(expansion.bends, frame)


@kernel
def weigh_rows(chain: Chain, frame: Frame) -> None:
    target, weights, local = chain.target, frame.weights, frame.local
    base, index = target.quadratic.weight, target.patches.index
    for t in range(target.scaled):
        for i in range(base.shape[1]):
            weights[t, i] = base[t, i] * frame.precision[0] * (local[index[t, i]])
    for t in range(target.scaled, weights.shape[0]):
        copy(base[t] if t < len(base) else chain.expansion.weights[t - len(base)], weights[t])
    if chain.expansion.folds.order:
        weights[-1] *= slack_scale(chain, frame) ** -2


@kernel
def _place_mean(chain: Chain, frame: Frame, diagonal: np.ndarray, relieved: float) -> None:
    """Solve for the mean from the centre, where the stiff quadratic terms exert no force."""
    expansion, mean, force = chain.expansion, frame.mean, chain.work.force
    deviation = deviation_from_centre(chain, frame, expansion.point)
    copy(expansion.gradient, mean)
    add_scaled(frame.fidelity[0], expansion.outcome_gradient, mean)
    for i in range(diagonal.size):
        mean[i] += diagonal[i] * deviation[i]
    add_scaled(-relieved * dot(expansion.relief, deviation), expansion.relief, mean)
    for a in range(len(expansion.columns)):
        add_scaled(dot(expansion.columns[a], deviation), expansion.columns[a], mean)
    first_wall, shrink = (
        len(frame.weights) - len(expansion.wall_pull),
        1 / slack_scale(chain, frame),
    )
    for t in range(len(chain.target.quadratic.weight), len(frame.weights)):
        wall, weights = t - first_wall, frame.weights[t]
        contrasts(expansion.rows, t, deviation if wall < 0 else frame.centre, force)
        for i in range(weights.size):
            if wall < 0:
                force[i] *= weights[i]
            else:
                slack = force[i] + chain.target.walls.offset[wall, i]
                force[i] = expansion.wall_pull[wall, i] * shrink - weights[i] * slack
        push(expansion.rows, t, force, mean)
    pull_back(frame.factor, mean)
    colour(frame.factor, mean)
    add_scaled(1.0, frame.centre, mean)


@kernel
def shift(x: np.ndarray, size: int, amount: float) -> None:
    for i in range(size):
        x[i] += amount


@kernel
def _gauge_miss(chain: Chain, y: np.ndarray) -> float:
    return dot(chain.expansion.gauge, y) - dot(chain.expansion.gauge, chain.expansion.point)


@kernel
def to_field(chain: Chain, frame: Frame, y: np.ndarray) -> float:
    """Put the field at the frame's coordinates `y` in `chain.trial`; return log det dy/dx."""
    copy(y, chain.trial)
    if chain.expansion.folds.order:
        return fold(chain, frame, chain.trial)
    return bend(chain, frame, chain.trial) if frame.bending.excess.size else 0.0


@kernel
def _log_straight(chain: Chain, frame: Frame, with_foreign: bool) -> float:
    """Put the field at `work.straight` in `chain.trial`; return the log density of the former."""
    y, gradient = chain.work.straight, chain.work.gradient
    log_det = to_field(chain, frame, y)
    if np.isnan(log_det):
        return np.nan
    total = log_target(chain, frame, chain.trial, with_foreign) - log_det
    if chain.expansion.folds.order:
        unfold_gradient(chain, frame, gradient)
    elif frame.bending.excess.size:
        straighten_gradient(chain, frame, gradient)
    miss = _gauge_miss(chain, y)
    add_scaled(-miss, chain.expansion.gauge, gradient)
    return total - 0.5 * miss**2 - frame.log_det[0]


@kernel
def lift(chain: Chain, frame: Frame, with_foreign: bool) -> float:
    """Whiten the field into `work.z`, and return the log density of that.

    A field with no level of its own gets the auxiliary level that suits the frame.
    """
    y, z, gauge = chain.work.straight, chain.work.z, chain.expansion.gauge
    copy(chain.x, y)
    if chain.expansion.folds.order:
        unfold(chain, frame, y)
    elif frame.bending.excess.size:
        straighten(chain, frame, y)
    level = 0.0
    if chain.target.level.mode != OWN_LEVEL:
        level = (chain.rng.standard_normal() - _gauge_miss(chain, y)) / gauge.sum()
        shift(y, gauge.size, level)
    copy(y, z)
    add_scaled(-1.0, frame.mean, z)
    whiten(frame.factor, z)
    value = _log_straight(chain, frame, with_foreign)
    # No move could return to a field that Newton's method does not find, so none may leave it.
    for i in range(gauge.size if frame.bending.excess.size else 0):
        if abs(chain.trial[i] - chain.x[i] - level) > 1e-5:
            return np.nan
    return value


@kernel
def place(chain: Chain, frame: Frame, with_foreign: bool) -> float:
    """Put the field at `work.z` in `chain.trial`; return the log density of the former."""
    y = chain.work.straight
    copy(chain.work.z, y)
    colour(frame.factor, y)
    add_scaled(1.0, frame.mean, y)
    return _log_straight(chain, frame, with_foreign)


@kernel
def log_gamma_draw(rng: np.random.Generator, shape: float) -> float:
    """Return the log of a unit gamma draw, which itself may underflow for a small shape."""
    if shape >= 1.0:
        return np.log(rng.standard_gamma(shape))
    return np.log(rng.standard_gamma(shape + 1.0)) - rng.standard_exponential() / shape


@kernel
def draw_gamma_level(chain: Chain, x: np.ndarray, shape: float, rate: np.ndarray) -> None:
    """Shift `x` so that `rate . intensity` is a unit gamma draw."""
    intensity = chain.work.intensity
    top = fill_intensity(x, intensity, True)
    shift(x, rate.size, log_gamma_draw(chain.rng, shape) - np.log(dot(rate, intensity)) - top)


@kernel
def restore_level(chain: Chain, x: np.ndarray) -> None:
    """Draw the level that was left out of the target from its prior, given the shape."""
    level = chain.target.level
    if level.mode == OWN_LEVEL:
        return
    if level.shape > 0.0:
        draw_gamma_level(chain, x, level.shape, level.rate)
    else:
        wanted = level.mean + level.sd * chain.rng.standard_normal()
        shift(x, level.weights.size, wanted - dot(level.weights, x))
