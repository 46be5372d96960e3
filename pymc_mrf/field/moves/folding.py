"""A change of variables that sends the walls to infinity.

Where the prior makes the walls' slacks independent, nearly every wall is within reach, and a
trajectory would bounce off each. So the frame describes a field y whose contrasts are linear in
the logs of those slacks. The two differ by the integral of the difference in contrasts, less its
best-fitting polynomial, which the walls do not see.
"""

import numpy as np

from pymc_mrf.field.moves.state import Chain, Folds, Frame
from pymc_mrf.field.moves.target import contrasts, push
from pymc_mrf.mcmc.banded import add_scaled, copy, dot
from pymc_mrf.mcmc.compiled import exp, kernel


@kernel
def slack_scale(chain: Chain, frame: Frame) -> float:
    """Return the factor by which this frame's precision widens the slacks."""
    folds = chain.expansion.folds
    return np.sqrt(folds.precision / frame.precision[0]) if folds.order else 1.0


@kernel
def _add_integral(chain: Chain, change: np.ndarray, x: np.ndarray) -> None:
    """Add to `x` the field that alters the walls' contrasts by `change`."""
    folds, path = chain.expansion.folds, chain.work.deviation
    recursion, order = folds.recursion, folds.order
    path[:] = 0.0
    ahead, last, before = path[order:], 0.0, 0.0
    for i in range(change.size - order):
        ahead[i] = recursion[0, i] * change[i] + recursion[2, i] * before + recursion[1, i] * last
        last, before = ahead[i], last
    add_scaled(1.0, path, x)
    for a in range(order):
        add_scaled(-dot(folds.fit[a], path), folds.shapes[a], x)


@kernel
def _integral_gradient(
    folds: Folds, gradient: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Apply the transpose of `_add_integral`'s linear map to `gradient`."""
    recursion, order = folds.recursion, folds.order
    copy(gradient, work)
    for a in range(order):
        add_scaled(-dot(folds.shapes[a], gradient), folds.fit[a], work)
    out[:] = 0.0
    ahead, last, before = work[order:], 0.0, 0.0
    for i in range(out.size - order - 1, -1, -1):
        total = ahead[i] + last
        out[i] = recursion[0, i] * total
        last, before = before + recursion[1, i] * total, recursion[2, i] * total


@kernel
def unfold(chain: Chain, frame: Frame, y: np.ndarray) -> None:
    """Turn a field within the walls into the frame's coordinates, in place."""
    folds, walls, change = chain.expansion.folds, chain.target.walls, chain.work.force
    scale = slack_scale(chain, frame)
    contrasts(walls.rows, 0, y, change)
    for i in range(change.size):
        slack, mean = change[i] + walls.offset[0, i], folds.slack[i] * scale
        change[i] = mean * (np.log(slack / mean) - folds.skew[i]) - slack if mean > 0.0 else 0.0
    _add_integral(chain, change, y)


@kernel
def fold(chain: Chain, frame: Frame, x: np.ndarray) -> float:
    """Undo `unfold`, in place; return log det dy/dx."""
    folds, change, growth = chain.expansion.folds, chain.work.force, chain.work.growth
    offset, slack, skew, inverse = (
        chain.target.walls.offset[0],
        folds.slack,
        folds.skew,
        folds.inverse,
    )
    scale, log_det = slack_scale(chain, frame), 0.0
    shrink = 1.0 / scale
    contrasts(chain.target.walls.rows, 0, x, change)
    for i in range(change.size):
        linear = change[i] + offset[i]
        log_growth = linear * inverse[i] * shrink + skew[i]
        growth[i] = exp(log_growth)
        change[i] = slack[i] * scale * growth[i] - linear
        log_det -= log_growth
    _add_integral(chain, change, x)
    return log_det


@kernel
def unfold_gradient(chain: Chain, frame: Frame, gradient: np.ndarray) -> None:
    """After `fold`, turn the gradient of the density of x into that of the density of y."""
    folds, force, growth = chain.expansion.folds, chain.work.force, chain.work.growth
    inverse, shrink = folds.inverse, 1.0 / slack_scale(chain, frame)
    _integral_gradient(folds, gradient, chain.work.deviation, force)
    for i in range(force.size):
        force[i] = force[i] * (growth[i] - 1.0) + inverse[i] * shrink
    push(chain.target.walls.rows, 0, force, gradient)
