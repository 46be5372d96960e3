"""The whole-field move: Hamiltonian steps in the frame's whitened coordinates.

Under the frame's Gaussian the flow is a rotation, which is followed exactly, bouncing off the
walls. Only the difference between target and Gaussian is integrated in steps, so their number
hardly grows with the number of cells.
"""

import numpy as np

from pymc_mrf.field.moves.frames import lift, place
from pymc_mrf.field.moves.state import HAMILTONIAN, Chain, Frame
from pymc_mrf.field.moves.target import contrast, contrasts, current, decide, feasible
from pymc_mrf.mcmc.banded import WIDTH, add_scaled, colour, copy, dot, pull_back
from pymc_mrf.mcmc.compiled import kernel

TURN_SPREAD = 0.2 * np.pi
MAX_STEPS = 128
BOUNCES_PER_CELL = 100


@kernel
def hamiltonian_move(chain: Chain) -> None:
    frame, tuning, rng = current(chain), chain.tuning[0], chain.rng
    momentum, size = chain.work.momentum, chain.target.linear.size
    for i in range(momentum.size):
        momentum[i] = rng.standard_normal() if i < size else 0.0
    turn = tuning.turn + TURN_SPREAD * (rng.random() - 0.5)
    turn = min(turn, MAX_STEPS * tuning.step_size)
    steps = int(np.ceil(turn / tuning.step_size))

    accepted, probability = decide(chain, HAMILTONIAN, _travel(chain, frame, turn / steps, steps))
    if accepted:
        copy(chain.trial, chain.x)
    if tuning.gain > 0.0:
        tuned = tuning.step_size * np.exp(tuning.gain * (probability - tuning.acceptance))
        tuning.step_size = min(max(tuned, 1e-8), np.pi)
        if accepted:
            add_scaled(1.0, chain.bounces.latest.ravel(), chain.bounces.total.ravel())
            chain.bounces.time[0] += turn


@kernel
def _travel(chain: Chain, frame: Frame, angle: float, steps: int) -> float:
    """Follow a trajectory from `chain.x` to `chain.trial`; return its log acceptance ratio."""
    z, momentum, trial = chain.work.z, chain.work.momentum, chain.trial
    has_walls = len(chain.target.walls.weight) > 0 and not chain.expansion.folds.order
    budget = BOUNCES_PER_CELL * trial.size
    if has_walls:
        _face_walls(chain, frame)
    start = lift(chain, frame, True) - 0.5 * dot(momentum, momentum)
    _kick(chain, frame, angle / 2)
    value = start
    for step in range(steps):
        if has_walls:
            budget = _rotate_within_walls(chain, frame, angle, budget)
        else:
            _rotate(z, momentum, np.cos(angle), np.sin(angle))
        value = place(chain, frame, True)
        if budget < 0 or not np.isfinite(value):
            return -np.inf
        _kick(chain, frame, angle if step < steps - 1 else angle / 2)
    if not feasible(chain.target, trial, 0, trial.size):
        return -np.inf
    return value - 0.5 * dot(momentum, momentum) - start


@kernel
def _kick(chain: Chain, frame: Frame, time: float) -> None:
    gradient = chain.work.gradient
    pull_back(frame.factor, gradient)
    add_scaled(1.0, chain.work.z, gradient)
    add_scaled(time, gradient, chain.work.momentum)


@kernel
def _rotate(x: np.ndarray, speed: np.ndarray, cosine: float, sine: float) -> None:
    for i in range(x.size):
        x[i], speed[i] = cosine * x[i] + sine * speed[i], cosine * speed[i] - sine * x[i]


@kernel
def _face_walls(chain: Chain, frame: Frame) -> None:
    walls, facing, clearance = chain.target.walls, chain.bounces.facing, chain.bounces.clearance
    chain.bounces.latest[:] = 0.0
    for t in range(len(facing)):
        copy(walls.weight[t], facing[t])
        contrasts(walls.rows, t, frame.mean, clearance[t])
        add_scaled(1.0, walls.offset[t], clearance[t])
    if chain.target.unimodal:
        t = len(facing) - 1
        for i in range(facing.shape[1]):
            if contrast(walls.rows, t, i, chain.x) + walls.offset[t, i] < 0.0:
                facing[t, i] *= -1.0


@kernel
def _rotate_within_walls(chain: Chain, frame: Frame, angle: float, budget: int) -> int:
    """Rotate by `angle`, with at most `budget` bounces; return how many are left."""
    work, offset = chain.work, chain.trial
    add_scaled(-1.0, frame.mean, offset)
    copy(work.momentum, work.velocity)
    colour(frame.factor, work.velocity)
    tangent_left = np.tan(angle / 2)
    while budget >= 0:
        tangent, t, i = _next_wall(chain, tangent_left)
        cosine, sine = (1 - tangent**2) / (1 + tangent**2), 2 * tangent / (1 + tangent**2)
        _rotate(work.z, work.momentum, cosine, sine)
        if t < 0:
            break
        _rotate(offset, work.velocity, cosine, sine)
        tangent_left = (tangent_left - tangent) / (1 + tangent_left * tangent)
        if _moves_the_mode(chain, t, i):
            chain.bounces.facing[t, i] *= -1.0
        else:
            _bounce(chain, frame, t, i)
        budget -= 1
    return budget


@kernel
def _next_wall(chain: Chain, limit: float) -> tuple[float, int, int]:
    """Return the first wall reached, with the tangent of half the angle to it, up to `limit`.

    In that tangent u, a wall's slack has the sign of `far u^2 + 2 speed u + near`.
    """
    facing, clearance = chain.bounces.facing, chain.bounces.clearance
    places, speeds = chain.work.deviation, chain.work.force
    term = cell = -1
    for t in range(len(facing)):
        contrasts(chain.target.walls.rows, t, chain.trial, places)
        contrasts(chain.target.walls.rows, t, chain.work.velocity, speeds)
        for i in range(facing.shape[1]):
            near = max(facing[t, i] * (clearance[t, i] + places[i]), 0.0)
            far, speed = facing[t, i] * (clearance[t, i] - places[i]), facing[t, i] * speeds[i]
            if near + (2 * min(speed, 0.0) + min(far, 0.0) * limit) * limit >= 0.0:
                continue
            root = np.sqrt(speed**2 - far * near)
            tangent = near / (root - speed) if speed < 0.0 else (speed + root) / -far
            if tangent < limit:
                limit, term, cell = tangent, t, i
    return limit, term, cell


@kernel
def _moves_the_mode(chain: Chain, t: int, i: int) -> bool:
    """Whether this slope lies next to an unknown mode, and so may change its sign."""
    facing = chain.bounces.facing
    if not chain.target.unimodal or t < len(facing) - 1:
        return False
    if facing[t, i] > 0.0:
        return facing[t, i + 1] <= 0.0
    return i == 0 or facing[t, i - 1] >= 0.0


@kernel
def _bounce(chain: Chain, frame: Frame, t: int, i: int) -> None:
    work, normal = chain.work, chain.work.normal
    normal[:] = 0.0
    for j in range(WIDTH):
        normal[i + j] = chain.target.walls.rows[t, j, i]
    pull_back(frame.factor, normal)
    impulse = -2.0 * dot(normal, work.momentum) / dot(normal, normal)
    add_scaled(impulse, normal, work.momentum)
    colour(frame.factor, normal)
    add_scaled(impulse, normal, work.velocity)
    chain.bounces.latest[0, t, i] += 1.0
    chain.bounces.latest[1, t, i] += abs(impulse)
