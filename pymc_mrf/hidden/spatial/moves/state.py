"""The state of a spatial mixture, and its likelihood with the allocation summed out.

Arrays have a row for each level or field, so that loops over regions are vectorised.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.hidden.regions.counts import Regions
from pymc_mrf.hidden.spatial.moves.solving import Substitution, draw_fields
from pymc_mrf.mcmc.compiled import exp, inlined, kernel

LOGISTIC_VARIANCE = np.pi**2 / 3
TINY = 1e-150
MAX_LOG_ODDS = 300.0


class FieldPrior(NamedTuple):
    """A unit intrinsic field, whose mean in each component is normal."""

    component: np.ndarray
    sizes: np.ndarray
    mean_sd: float
    means: np.ndarray
    held: Substitution
    """Colours noise by the scaled graph's Laplacian, with one region of each component held."""


class Mass(NamedTuple):
    """The fields' mass matrix, which is that Laplacian plus `diagonal`."""

    diagonal: np.ndarray
    colouring: Substitution
    inverse: Substitution


class Work(NamedTuple):
    logs: np.ndarray
    """The log levels, and in a second row those proposed."""
    new_cuts: np.ndarray
    new_fields: np.ndarray
    velocity: np.ndarray
    gradient: np.ndarray
    push: np.ndarray
    """The gradient over the mass matrix."""
    likelihood: np.ndarray
    """Of each level in each region, over the greatest there."""
    weights: np.ndarray
    below: np.ndarray
    """Under grouping, the chance of each level or a lower one."""
    mixed: np.ndarray
    """Each region's sum of `weights` times `likelihood`."""
    spare: np.ndarray
    chances: np.ndarray


class Mixture(NamedTuple):
    regions: Regions
    grouped: bool
    psi: np.ndarray
    psi_bounds: np.ndarray
    """Empty if psi is given."""
    fields: np.ndarray
    cuts: np.ndarray
    prior: FieldPrior
    mass: Mass
    work: Work
    moves: np.ndarray
    tuning: np.ndarray
    jumps: np.ndarray


@inlined
def field_count(s: Mixture, k: int) -> int:
    return 1 if s.grouped else k


@inlined
def cut_scale(psi: float) -> float:
    """Return the sd of psi times a field, plus logistic noise. Cuts are in units of this."""
    return np.sqrt(psi**2 + LOGISTIC_VARIANCE)


@kernel
def find_means(prior: FieldPrior, field: np.ndarray) -> None:
    means, component = prior.means, prior.component
    if means.size == 1:
        total = 0.0
        for i in range(field.size):
            total += field[i]
        means[0] = total / field.size
        return
    means[:] = 0.0
    for i in range(field.size):
        means[component[i]] += field[i] / prior.sizes[component[i]]


@kernel
def draw_field(prior: FieldPrior, field: np.ndarray, rng: np.random.Generator) -> None:
    draw_fields(prior.held, field[None, :], rng)
    find_means(prior, field)
    for c in range(prior.means.size):
        prior.means[c] -= prior.mean_sd * rng.standard_normal()
    for i in range(field.size):
        field[i] -= prior.means[prior.component[i]]


@kernel
def _softmax_weights(w: Work, fields: np.ndarray, k: int, psi: float) -> None:
    top, total, weights = w.spare, w.mixed, w.weights
    top[:] = -np.inf
    total[:] = 0.0
    for j in range(k):
        for i in range(top.size):
            top[i] = max(top[i], fields[j, i])
    for j in range(k):
        for i in range(top.size):
            weights[j, i] = exp(psi * (fields[j, i] - top[i]))
            total[i] += weights[j, i]
    for i in range(top.size):
        total[i] = 1.0 / total[i]
    for j in range(k):
        for i in range(top.size):
            weights[j, i] *= total[i]


@inlined
def _odds(log_odds: float) -> float:
    return exp(min(max(log_odds, -MAX_LOG_ODDS), MAX_LOG_ODDS))


@kernel
def _grouped_weights(w: Work, field: np.ndarray, cuts: np.ndarray, k: int, psi: float) -> None:
    """Each weight is a difference of logistic functions, written as a product to keep digits."""
    odds, above, weights, below = w.spare, w.mixed, w.weights, w.below
    for i in range(odds.size):
        odds[i] = _odds(psi * field[i])
        above[i] = 1.0
    for j in range(k - 1):
        cut = _odds(cut_scale(psi) * cuts[j])
        gap = -np.expm1(cut_scale(psi) * (cuts[j - 1] - cuts[j])) if j else 1.0
        for i in range(odds.size):
            inverse = 1.0 / (cut + odds[i])
            below[j, i] = cut * inverse
            weights[j, i] = cut * inverse * above[i] * gap
            above[i] = odds[i] * inverse
    for i in range(odds.size):
        weights[k - 1, i], below[k - 1, i] = above[i], 1.0


@kernel
def set_weights(s: Mixture, fields: np.ndarray, cuts: np.ndarray, k: int, psi: float) -> None:
    if s.grouped:
        _grouped_weights(s.work, fields[0], cuts, k, psi)
    else:
        _softmax_weights(s.work, fields, k, psi)


@kernel
def mix(w: Work, k: int) -> float:
    """Return the log likelihood at the present weights, less what `set_levels` returned."""
    mixed, weights, likelihood = w.mixed, w.weights, w.likelihood
    mixed[:] = TINY
    for j in range(k):
        for i in range(mixed.size):
            mixed[i] += weights[j, i] * likelihood[j, i]
    result, product = 0.0, 1.0
    for i in range(mixed.size):
        product *= mixed[i]
        if product < TINY:
            result, product = result + np.log(product), 1.0
    return result + np.log(product)


@kernel
def add_likelihood_gradient(s: Mixture, k: int) -> None:
    """Add the gradient in the fields, after `mix`."""
    w, psi = s.work, s.psi[0]
    gradient, weights, likelihood, below, inverse = (
        w.gradient,
        w.weights,
        w.likelihood,
        w.below,
        w.spare,
    )
    for i in range(inverse.size):
        inverse[i] = 1.0 / w.mixed[i]
    for j in range(k):
        if s.grouped:
            before, has_before = max(j - 1, 0), 1.0 * (j > 0)
            for i in range(inverse.size):
                pull = below[j, i] + has_before * below[before, i] - 1.0
                gradient[0, i] += psi * weights[j, i] * likelihood[j, i] * inverse[i] * pull
        else:
            for i in range(inverse.size):
                gradient[j, i] += psi * weights[j, i] * (likelihood[j, i] * inverse[i] - 1.0)
