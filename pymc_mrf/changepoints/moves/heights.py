"""Draws of the heights, and of the shape and rate of their prior."""

from math import lgamma

import numpy as np

from pymc_mrf.changepoints.moves.state import Steps, rescore
from pymc_mrf.mcmc.compiled import inlined, kernel

SHAPE_TRIES = 3


@kernel
def draw_heights(steps: Steps) -> None:
    knots, rng = steps.knots, steps.rng
    for j in range(steps.k[0] + 1):
        shape = steps.values.shape[0] + (knots[j + 1].events - knots[j].events)
        rate = steps.values.rate[0] + (knots[j + 1].exposure - knots[j].exposure)
        # A small shape gives heights that underflow, but their logs are still needed.
        shrink = rng.standard_exponential() / shape if shape < 1.0 else 0.0
        height = rng.standard_gamma(shape + (shape < 1.0)) / rate
        knots[j].height = height * np.exp(-shrink) if shrink else height
        knots[j].log_height = np.log(height) - shrink


@inlined
def _log_shape(steps: Steps, shape: float, total: float, log_total: float) -> float:
    """Return the log density of log(shape) given the heights, with the rate integrated out."""
    prior, count = steps.hyperprior, steps.k[0] + 1
    power = prior[2] + count * shape
    marginal = shape * log_total - count * lgamma(shape) + lgamma(power)
    return prior[0] * np.log(shape) - prior[1] * shape + marginal - power * np.log(prior[3] + total)


@kernel
def draw_height_prior(steps: Steps) -> None:
    """Update the shape and then draw the rate, which together are a reversible move."""
    rng, count = steps.rng, steps.k[0] + 1
    total = log_total = 0.0
    for j in range(count):
        total += steps.knots[j].height
        log_total += steps.knots[j].log_height
    shape, reach = steps.values.shape[0], 2.4 / np.sqrt(steps.hyperprior[0] + 0.6 * count)
    current = _log_shape(steps, shape, total, log_total)
    for _ in range(SHAPE_TRIES):
        proposal = shape * np.exp(reach * rng.standard_normal())
        proposed = _log_shape(steps, proposal, total, log_total)
        if rng.standard_exponential() > current - proposed:
            shape, current = proposal, proposed
    steps.values.shape[0] = shape
    rate = rng.standard_gamma(steps.hyperprior[2] + count * shape) / (steps.hyperprior[3] + total)
    steps.values.rate[0] = rate
    rescore(steps)
