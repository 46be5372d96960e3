"""Moves of a spatial mixture's fields, with the allocation summed out.

A trajectory follows the Gaussian whose precision is the mass matrix exactly, as a rotation, and is
kicked by the rest of the posterior. So the many rough patterns that no count sees add no error.
"""

import numpy as np

from pymc_mrf.hidden.regions.counts import accept
from pymc_mrf.hidden.spatial.moves.solving import draw_fields, substitute
from pymc_mrf.hidden.spatial.moves.state import (
    Mixture,
    add_likelihood_gradient,
    cut_scale,
    draw_field,
    field_count,
    find_means,
    mix,
    set_weights,
)
from pymc_mrf.mcmc.banded import add_scaled, dot
from pymc_mrf.mcmc.compiled import inlined, kernel
from pymc_mrf.mcmc.hamiltonian import rotate

STEP_SIZE, GAIN, INFORMATION, RIDGE, LENGTH = range(5)
"""The entries of `tuning`. The mass matrix adds RIDGE, an earlier INFORMATION, to the prior's."""
MAX_STEPS = 60
ACCEPTANCE = 0.7


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source.size):
        target[i] = source[i]


@kernel
def _add_remainder(s: Mixture, field: np.ndarray, gradient: np.ndarray) -> float:
    """Return the log of a field's prior over the mass matrix's Gaussian, and add its gradient."""
    prior, diagonal, total = s.prior, s.mass.diagonal, 0.0
    find_means(prior, field)
    means, component = prior.means, prior.component
    for c in range(means.size):
        means[c] /= prior.mean_sd**2 * prior.sizes[c]
    for i in range(field.size):
        pull = diagonal[i] * field[i] - means[component[i]]
        gradient[i] += pull
        total += 0.5 * pull * field[i]
    return total


@kernel
def log_density(s: Mixture, fields: np.ndarray, learn: bool) -> float:
    """Return the fields' log posterior over that Gaussian, and fill in its gradient."""
    k, w, tuning = s.regions.k[0], s.work, s.tuning
    count = field_count(s, k)
    set_weights(s, fields, s.cuts, k, s.psi[0])
    total = mix(w, k)
    w.gradient[:count].fill(0.0)
    add_likelihood_gradient(s, k)
    if learn:
        squares = 0.0
        for j in range(count):
            squares = max(squares, dot(w.gradient[j], w.gradient[j]))
        tuning[INFORMATION] += tuning[GAIN] / 4 * (squares / w.spare.size - tuning[INFORMATION])
    for j in range(count):
        total += _add_remainder(s, fields[j], w.gradient[j])
    return total


@kernel
def _kick(s: Mixture, count: int, time: float) -> float:
    """Push the velocity, and return the gain in its energy."""
    w, gain = s.work, 0.0
    substitute(s.mass.inverse, w.gradient[:count], w.push)
    for j in range(count):
        velocity, gradient, push = w.velocity[j], w.gradient[j], w.push[j]
        for i in range(velocity.size):
            gain += gradient[i] * (velocity[i] + time / 2 * push[i])
            velocity[i] += time * push[i]
    return time * gain


@kernel
def move_fields(s: Mixture) -> None:
    """Move all the fields in use along one Hamiltonian trajectory."""
    w, rng, tuning, count = s.work, s.regions.rng, s.tuning, field_count(s, s.regions.k[0])
    size = tuning[STEP_SIZE] * (0.6 + 0.6 * rng.random())
    # With kicks of this size, a pattern that nothing holds moves in an exact straight line.
    steps, half = min(int(tuning[LENGTH] / size) + 1, MAX_STEPS), np.tan(size / 2)
    for j in range(count):
        copy(s.fields[j], w.new_fields[j])
    draw_fields(s.mass.colouring, w.velocity[:count], rng)
    value = log_density(s, w.new_fields, tuning[GAIN] > 0.0)
    ratio = -value - _kick(s, count, half)
    for step in range(steps):
        for j in range(count):
            rotate(w.new_fields[j], w.velocity[j], np.cos(size), np.sin(size))
        value = log_density(s, w.new_fields, False)
        ratio -= _kick(s, count, 2 * half if step < steps - 1 else half)
    ratio += value
    if accept(ratio, rng):
        for j in range(count):
            copy(w.new_fields[j], s.fields[j])
    probability = 0.0 if np.isnan(ratio) else np.exp(min(ratio, 0.0))
    tuned = tuning[STEP_SIZE] * np.exp(tuning[GAIN] * (probability - ACCEPTANCE))
    tuning[STEP_SIZE] = min(max(tuned, 1e-4), 1.2)


@kernel
def redraw_common_field(s: Mixture) -> None:
    """Redraw the mean of the fields, which a softmax does not see."""
    k, fields, common = s.regions.k[0], s.fields, s.work.spare
    draw_field(s.prior, common, s.regions.rng)
    for j in range(k):
        add_scaled(-1 / np.sqrt(k), fields[j], common)
    for j in range(k):
        add_scaled(1 / np.sqrt(k), common, fields[j])


@kernel
def redraw_common_shift(s: Mixture) -> None:
    """Shift the field and the cuts together, which leaves the weights as they are."""
    prior, field, count = s.prior, s.fields[0], s.regions.k[0] - 1
    find_means(prior, field)
    carried = s.psi[0] / cut_scale(s.psi[0])
    precision = prior.means.size / prior.mean_sd**2 + count * carried**2
    pull = prior.means.sum() / prior.mean_sd**2 + carried * s.cuts[:count].sum()
    shift = s.regions.rng.standard_normal() / np.sqrt(precision) - pull / precision
    for i in range(field.size):
        field[i] += shift
    for j in range(count):
        s.cuts[j] += carried * shift
