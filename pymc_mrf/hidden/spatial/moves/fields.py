"""Moves of a spatial mixture's fields, with the allocation summed out."""

import numpy as np

from pymc_mrf.hidden.regions.counts import accept
from pymc_mrf.hidden.spatial.moves.state import (
    Mixture,
    add_field_prior,
    add_likelihood_gradient,
    cut_scale,
    draw_field,
    field_count,
    find_means,
    mix,
    set_weights,
)
from pymc_mrf.mcmc.banded import add_scaled, colour, dot, pull_back
from pymc_mrf.mcmc.compiled import inlined, kernel

STEP_SIZE, GAIN, INFORMATION, RIDGE = range(4)
"""The entries of `tuning`. The mass matrix adds RIDGE, an earlier INFORMATION, to the prior's."""
TRAJECTORY = 1.8
MAX_STEPS = 40
ACCEPTANCE = 0.7


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source.size):
        target[i] = source[i]


@kernel
def log_density(s: Mixture, fields: np.ndarray, learn: bool) -> float:
    """Return the fields' log posterior up to a constant, and fill in its gradient."""
    k, w, tuning = s.regions.k[0], s.work, s.tuning
    count = field_count(s, k)
    set_weights(s, fields, s.cuts, k, s.psi[0])
    total = mix(w, k)
    w.gradient[:count] = 0.0
    add_likelihood_gradient(s, k)
    if learn:
        squares = 0.0
        for j in range(count):
            squares = max(squares, dot(w.gradient[j], w.gradient[j]))
        tuning[INFORMATION] += tuning[GAIN] / 4 * (squares / w.spare.size - tuning[INFORMATION])
    for j in range(count):
        total += add_field_prior(s.prior, fields[j], w.gradient[j])
    return total


@kernel
def _kick(s: Mixture, count: int, time: float) -> float:
    """Push the whitened momentum, and return its energy."""
    w, energy = s.work, 0.0
    for j in range(count):
        pull_back(s.mass, w.gradient[j])
        add_scaled(time, w.gradient[j], w.momentum[j])
        energy += dot(w.momentum[j], w.momentum[j]) / 2
    return energy


@kernel
def move_fields(s: Mixture) -> None:
    """Move all the fields in use along one Hamiltonian trajectory."""
    w, rng, tuning, count = s.work, s.regions.rng, s.tuning, field_count(s, s.regions.k[0])
    size = tuning[STEP_SIZE] * (0.6 + 0.6 * rng.random())
    steps = min(int(TRAJECTORY / size) + 1, MAX_STEPS)
    ratio = 0.0
    for j in range(count):
        copy(s.fields[j], w.new_fields[j])
        for i in range(w.spare.size):
            w.momentum[j, i] = rng.standard_normal()
        ratio += dot(w.momentum[j], w.momentum[j]) / 2
    ratio -= log_density(s, w.new_fields, tuning[GAIN] > 0.0)
    value = energy = _kick(s, count, size / 2)
    for step in range(steps):
        for j in range(count):
            copy(w.momentum[j], w.spare)
            colour(s.mass, w.spare)
            add_scaled(size, w.spare, w.new_fields[j])
        value = log_density(s, w.new_fields, False)
        energy = _kick(s, count, size if step < steps - 1 else size / 2)
    ratio += value - energy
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
