"""The whole-field move on a line: Hamiltonian steps that bounce off the walls."""

import numpy as np

from pymc_mrf.field.moves.frames import lift, place
from pymc_mrf.field.moves.state import Chain, Frame
from pymc_mrf.field.moves.target import contrast, contrasts, current, feasible
from pymc_mrf.mcmc.banded import WIDTH, add_scaled, colour, copy, dot, pull_back
from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.hamiltonian import arrive, depart, drift, rotate, whole_move

BOUNCES_PER_CELL = 100
"""In each radian of a trajectory. One that needs more is refused."""


@kernel
def hamiltonian_move(chain: Chain) -> None:
    whole_move(chain, current(chain), chain.target.linear.size)


@kernel
def _bounces(chain: Chain) -> bool:
    return len(chain.target.walls.weight) > 0 and not chain.expansion.folds.order


@depart.register(Chain)
def _depart(chain: Chain, frame: Frame) -> float:
    if _bounces(chain):
        _face_walls(chain, frame)
    return lift(chain, frame, True)


@drift.register(Chain)
def _drift(chain: Chain, frame: Frame, angle: float, is_last: bool) -> float:
    if not _bounces(chain):
        rotate(chain.work.z, chain.work.momentum, np.cos(angle), np.sin(angle))
    elif not _rotate_within_walls(chain, frame, angle):
        return -np.inf
    value = place(chain, frame, True)
    inside = not is_last or feasible(chain.target, chain.trial, 0, chain.trial.size)
    return value if inside else -np.inf


@arrive.register(Chain)
def _arrive(chain: Chain, turn: float) -> None:
    copy(chain.trial, chain.x)
    if chain.tuning[0].gain > 0.0:
        add_scaled(1.0, chain.bounces.latest.ravel(), chain.bounces.total.ravel())
        chain.bounces.time[0] += turn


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
def _rotate_within_walls(chain: Chain, frame: Frame, angle: float) -> bool:
    """Rotate by `angle`. Return whether the trajectory has kept within its number of bounces."""
    work, offset = chain.work, chain.trial
    add_scaled(-1.0, frame.mean, offset)
    copy(work.momentum, work.velocity)
    colour(frame.factor, work.velocity)
    tangent_left = np.tan(angle / 2)
    for _ in range(int(BOUNCES_PER_CELL * offset.size * max(angle, 0.1))):
        tangent, t, i = _next_wall(chain, tangent_left)
        cosine, sine = (1 - tangent**2) / (1 + tangent**2), 2 * tangent / (1 + tangent**2)
        rotate(work.z, work.momentum, cosine, sine)
        if t < 0:
            return True
        rotate(offset, work.velocity, cosine, sine)
        tangent_left = (tangent_left - tangent) / (1 + tangent_left * tangent)
        if _moves_the_mode(chain, t, i):
            chain.bounces.facing[t, i] *= -1.0
        else:
            _bounce(chain, frame, t, i)
    return False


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
