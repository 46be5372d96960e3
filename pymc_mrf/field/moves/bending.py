"""A change of variables that straightens the ridges made by large counts in brackets.

A million values in a bracket fix the log of a sum of exponentials: a thin, curved ridge, along
which no Gaussian can travel. So the frame describes `y = x + sum(excess_j(x) direction_j)`, where
`excess_j` is what that log sum has over its tangent, and `direction_j` is the frame's cheapest
way to change the tangent. The ridge is flat in y, whatever the count.
"""

import numpy as np

from pymc_mrf.field.moves.state import Bends, Chain, Frame
from pymc_mrf.field.moves.target import fill_intensity
from pymc_mrf.mcmc.banded import add_scaled, colour, copy, dot, pull_back
from pymc_mrf.mcmc.compiled import kernel

MAX_NEWTON_STEPS = 25
LONGEST_STEP = 5.0
TOLERANCE = 1e-10


@kernel
def aim_bends(bends: Bends, frame: Frame) -> None:
    for j in range(bends.offset.size):
        copy(bends.loads[j], frame.bending.directions[j])
        pull_back(frame.factor, frame.bending.directions[j])
        colour(frame.factor, frame.bending.directions[j])


@kernel
def _measure_excess(chain: Chain, frame: Frame, x: np.ndarray) -> None:
    """Fill in each log sum's excess at `x`, and its cells' shares, which are its gradient."""
    bends, intensity = chain.expansion.bends, chain.work.intensity
    shares, weights = frame.bending.shares, bends.weights
    top = fill_intensity(x, intensity, True)
    for j in range(bends.offset.size):
        mass = dot(weights[j], intensity)
        frame.bending.excess[j] = np.log(mass) + top - dot(bends.tangents[j], x) - bends.offset[j]
        for i in range(intensity.size):
            shares[j, i] = weights[j, i] * intensity[i] / mass


@kernel
def straighten(chain: Chain, frame: Frame, y: np.ndarray) -> None:
    """Turn a field into the frame's coordinates, in place."""
    _measure_excess(chain, frame, y)
    for j in range(frame.bending.excess.size):
        add_scaled(frame.bending.excess[j], frame.bending.directions[j], y)


@kernel
def _invert_jacobian(chain: Chain, frame: Frame) -> float:
    """Invert `I + d excess / d amounts` by Gauss-Jordan steps; return its log determinant."""
    bending, slope, inverse = frame.bending, chain.work.force, frame.bending.inverse
    count, log_det = bending.excess.size, 0.0
    for a in range(count):
        copy(bending.shares[a], slope)
        add_scaled(-1.0, chain.expansion.bends.tangents[a], slope)
        for b in range(count):
            inverse[a, b] = (a == b) + dot(slope, bending.directions[b])
    for a in range(count):
        pivot, inverse[a, a] = inverse[a, a], 1.0
        log_det += np.log(pivot)
        for c in range(count):
            inverse[a, c] /= pivot
        for b in range(count):
            if b != a:
                factor, inverse[b, a] = inverse[b, a], 0.0
                for c in range(count):
                    inverse[b, c] -= factor * inverse[a, c]
    return log_det


@kernel
def bend(chain: Chain, frame: Frame, x: np.ndarray) -> float:
    """Undo `straighten` in place, by Newton's method; return log det dy/dx, or NaN."""
    bending, change = frame.bending, chain.work.deviation
    amounts, excess = bending.amounts, bending.excess
    amounts[:] = 0.0
    for _ in range(MAX_NEWTON_STEPS):
        _measure_excess(chain, frame, x)
        log_det = _invert_jacobian(chain, frame)
        add_scaled(-1.0, amounts, excess)
        if dot(excess, excess) < TOLERANCE**2:
            return log_det
        change[:] = 0.0
        for j in range(amounts.size):
            bending.step[j] = dot(bending.inverse[j], excess)
            add_scaled(bending.step[j], bending.directions[j], change)
        damping = min(1.0, LONGEST_STEP / np.sqrt(dot(change, change) / change.size))
        add_scaled(damping, bending.step, amounts)
        add_scaled(-damping, change, x)
    return np.nan


@kernel
def straighten_gradient(chain: Chain, frame: Frame, gradient: np.ndarray) -> None:
    """After `bend`, turn the gradient of the density of x into that of the density of y."""
    bending, moved = frame.bending, chain.work.deviation
    count, shares = bending.excess.size, bending.shares
    for a in range(count):
        moved[:] = 0.0
        for b in range(count):
            add_scaled(bending.inverse[b, a], bending.directions[b], moved)
        mean = dot(shares[a], moved)
        for i in range(shares.shape[1]):
            gradient[i] -= shares[a, i] * (moved[i] - mean)
    for b in range(count):
        bending.step[b] = dot(bending.directions[b], gradient)
    for a in range(count):
        pull = 0.0
        for b in range(count):
            pull += bending.inverse[b, a] * bending.step[b]
        add_scaled(-pull, shares[a], gradient)
        add_scaled(pull, chain.expansion.bends.tangents[a], gradient)
