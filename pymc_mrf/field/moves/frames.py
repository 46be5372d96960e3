"""The Gaussian that approximates the target, and the level that goes with it."""

import numpy as np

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
    _weigh_rows(chain, frame)
    # The band must be invertible without the dense columns.
    ridge = min(1e-3, 0.1 * frame.precision[0] / expansion.roughness) / diagonal.size
    copy(expansion.diagonal, diagonal)
    for i in range(diagonal.size):
        diagonal[i] = max(diagonal[i], ridge)
    frame.log_det[0] = factorise(
        frame.factor, diagonal, expansion.rows, frame.weights, expansion.columns
    )
    relieved = downdate(frame.factor, expansion.relief)
    frame.log_det[0] -= np.log(frame.factor.stretch[0])
    _place_mean(chain, frame, diagonal, relieved)


@kernel
def _weigh_rows(chain: Chain, frame: Frame) -> None:
    target, weights, local = chain.target, frame.weights, frame.local
    base, index = target.quadratic.weight, target.patches.index
    for t in range(target.scaled):
        for i in range(base.shape[1]):
            weights[t, i] = base[t, i] * frame.precision[0] * (local[index[t, i]])
    for t in range(target.scaled, weights.shape[0]):
        copy(base[t] if t < len(base) else chain.expansion.weights[t - len(base)], weights[t])


@kernel
def _place_mean(chain: Chain, frame: Frame, diagonal: np.ndarray, relieved: float) -> None:
    """Solve for the mean from the centre, where the stiff quadratic terms exert no force."""
    expansion, mean, force = chain.expansion, frame.mean, chain.work.force
    deviation = deviation_from_centre(chain, frame, expansion.point)
    copy(expansion.gradient, mean)
    for i in range(diagonal.size):
        mean[i] += diagonal[i] * deviation[i]
    add_scaled(-relieved * dot(expansion.relief, deviation), expansion.relief, mean)
    for a in range(len(expansion.columns)):
        add_scaled(dot(expansion.columns[a], deviation), expansion.columns[a], mean)
    for t in range(len(chain.target.quadratic.weight), len(frame.weights)):
        contrasts(expansion.rows, t, deviation, force)
        weights = frame.weights[t]
        for i in range(weights.size):
            force[i] *= weights[i]
        push(expansion.rows, t, force, mean)
    pull_back(frame.factor, mean)
    colour(frame.factor, mean)
    add_scaled(1.0, frame.centre, mean)


@kernel
def to_white(frame: Frame, x: np.ndarray, z: np.ndarray) -> None:
    copy(x, z)
    add_scaled(-1.0, frame.mean, z)
    whiten(frame.factor, z)


@kernel
def from_white(frame: Frame, z: np.ndarray, x: np.ndarray) -> None:
    copy(z, x)
    colour(frame.factor, x)
    add_scaled(1.0, frame.mean, x)


@kernel
def shift(x: np.ndarray, size: int, amount: float) -> None:
    for i in range(size):
        x[i] += amount


@kernel
def _gauge_miss(chain: Chain, x: np.ndarray) -> float:
    return dot(chain.expansion.gauge, x) - dot(chain.expansion.gauge, chain.expansion.point)


@kernel
def draw_gauge(chain: Chain, x: np.ndarray) -> None:
    """Give a field with no level of its own the auxiliary level that suits the Gaussian."""
    if chain.target.level.mode != OWN_LEVEL:
        gauge = chain.expansion.gauge
        shift(x, gauge.size, (chain.rng.standard_normal() - _gauge_miss(chain, x)) / gauge.sum())


@kernel
def log_gauged(chain: Chain, frame: Frame, x: np.ndarray, with_foreign: bool) -> float:
    """`log_target`, with the density of the auxiliary level."""
    total = log_target(chain, frame, x, with_foreign)
    miss = _gauge_miss(chain, x)
    add_scaled(-miss, chain.expansion.gauge, chain.work.gradient)
    return total - 0.5 * miss**2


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
