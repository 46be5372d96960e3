"""Hamiltonian steps in the whitened coordinates of a Gaussian that approximates the target.

Under that Gaussian the flow is a rotation, which is followed exactly. Only the difference between
target and Gaussian is integrated in steps, so their number hardly grows with the dimension.

A chain is a record with `work.z`, `work.momentum`, `work.gradient`, `tuning`, `tally` and `rng`,
whose family registers the bodies of `depart`, `drift` and `arrive`.
"""

from typing import Any

import numpy as np

from pymc_mrf.mcmc.banded import add_scaled, dot, pull_back
from pymc_mrf.mcmc.compiled import generic, kernel

# A quarter turn gives an independent draw from a Gaussian; a little more offsets rejections.
TURN = 0.55 * np.pi
# Overshooting makes successive draws antithetic. That sharpens means and blunts spreads.
LONG_TURN = 0.76 * np.pi
TURN_SPREAD = 0.2 * np.pi
MAX_STEPS = 128
HAMILTONIAN = 0
"""The move's column in the tally."""


@generic
def depart(chain: Any, frame: Any) -> Any:
    """Whiten the state into `work.z`. Return its log density, with the state's gradient."""


@generic
def drift(chain: Any, frame: Any, angle: float, is_last: bool) -> Any:
    """Follow the Gaussian's flow. Return the log density of `work.z`, with the state's gradient."""


@generic
def arrive(chain: Any, turn: float) -> Any:
    """Make the end of the trajectory the state."""


@kernel
def decide(chain: Any, move: int, log_ratio: float) -> tuple[bool, float]:
    """Make and tally a Metropolis decision; return it with its probability."""
    probability = 0.0 if np.isnan(log_ratio) else np.exp(min(log_ratio, 0.0))
    chain.tally[0, move] += probability
    chain.tally[1, move] += 1.0
    return chain.rng.random() < probability, probability


@kernel
def rotate(x: np.ndarray, speed: np.ndarray, cosine: float, sine: float) -> None:
    for i in range(x.size):
        x[i], speed[i] = cosine * x[i] + sine * speed[i], cosine * speed[i] - sine * x[i]


@kernel
def whole_move(chain: Any, frame: Any, size: int) -> None:
    """Move all `size` coordinates along one trajectory, and tune the step size."""
    tuning, rng, momentum = chain.tuning[0], chain.rng, chain.work.momentum
    for i in range(momentum.size):
        momentum[i] = rng.standard_normal() if i < size else 0.0
    turn = tuning.turn + TURN_SPREAD * (rng.random() - 0.5)
    turn = min(turn, MAX_STEPS * tuning.step_size)
    steps = int(np.ceil(turn / tuning.step_size))

    accepted, probability = decide(chain, HAMILTONIAN, _travel(chain, frame, turn / steps, steps))
    if accepted:
        arrive(chain, turn)
    if tuning.gain > 0.0:
        tuned = tuning.step_size * np.exp(tuning.gain * (probability - tuning.acceptance))
        tuning.step_size = min(max(tuned, 1e-8), np.pi)


@kernel
def _travel(chain: Any, frame: Any, angle: float, steps: int) -> float:
    """Follow a trajectory, and return its log acceptance ratio."""
    momentum = chain.work.momentum
    start = value = depart(chain, frame) - 0.5 * dot(momentum, momentum)
    _kick(chain, frame, angle / 2)
    for step in range(steps):
        value = drift(chain, frame, angle, step == steps - 1)
        if not np.isfinite(value):
            return -np.inf
        _kick(chain, frame, angle if step < steps - 1 else angle / 2)
    return value - 0.5 * dot(momentum, momentum) - start


@kernel
def _kick(chain: Any, frame: Any, time: float) -> None:
    gradient = chain.work.gradient
    pull_back(frame.factor, gradient)
    add_scaled(1.0, chain.work.z, gradient)
    add_scaled(time, gradient, chain.work.momentum)
