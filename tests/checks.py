"""Run chains, and compare draws with a reference to within Monte Carlo error."""

from itertools import combinations

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import log_softmax

import pymc_mrf as mrf

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# The suite makes about 20,000 comparisons, so a correct sampler fails it once in a hundred seeds.
Z_LIMIT = 5.0
# Uncompiled graphs give the same numbers, and spare seconds for each small model.
INTERPRETED = {"mode": "FAST_COMPILE"}
QUIET = {"progressbar": False, "compute_convergence_checks": False, "quiet": True}


def quantities(points):
    """Return each entry, log probability and difference, which between them see correlations."""
    pairs = combinations(range(points.shape[-1]), 2)
    columns = [points[:, i] - points[:, j] for i, j in pairs]
    if columns:
        columns += [log_softmax(points, axis=-1), points.max(axis=-1)]
    return np.column_stack([points, *columns])


def effective_size(series):
    """Return the effective size of each column of one chain, at most its length."""
    sizes = array_stats.ess(series.T[:, None].astype(float), method="mean")
    return np.minimum(sizes, len(series))


def assert_levels(below, reference_size=np.inf, least=300):
    """Check that `below[draw, quantity, level]` holds as often as `LEVELS` says."""
    sizes = effective_size(below.reshape(len(below), -1)).reshape(below.shape[1:])
    error = np.sqrt(LEVELS * (1 - LEVELS) * (1 / sizes + 1 / reference_size))
    z = np.abs(below.mean(axis=0) - LEVELS) / error
    assert z.max() < Z_LIMIT, f"wrong distribution: z = {z.max():.1f} in {z.max(axis=1).argmax()}"
    assert np.median(sizes, axis=1).min() > least, f"too few effective draws: {sizes.min():.0f}"


def assert_matches(draws, exact, least=300):
    """Check the quantiles of `draws` against a weighted sample."""
    cuts = np.quantile(
        quantities(exact.points), LEVELS, axis=0, weights=exact.weights, method="inverted_cdf"
    )
    assert_levels(quantities(draws)[..., None] <= cuts.T, exact.effective_size, least)


def assert_follows(draws, distribution, least=300):
    """Check the quantiles of each column of `draws` against anything with a `cdf`."""
    ranks = distribution.cdf(draws).reshape(len(draws), -1)
    assert_levels(ranks[..., None] <= LEVELS, least=least)


def sample(model, draws=4000, *, own=None, seed=1, **options):
    """Return one chain of `pm.sample` as arrays, with our step in charge of `own`."""
    with model:
        if own is not None:
            options["step"] = mrf.SegmentRescaleMetropolis(own)
        options = {"chains": 1, "tune": 300} | QUIET | options
        posterior = pm.sample(draws, random_seed=seed, **options).posterior
    return {name: np.concatenate(values.values) for name, values in posterior.data_vars.items()}


def foreign_terms(model, own=None):
    """Return the names of the terms that the step leaves to PyTensor."""
    step = mrf.SegmentRescaleMetropolis(own, model=model, compile_kwargs=INTERPRETED)
    holders = [holder for plan in step.plans for holder in getattr(plan, "fields", [plan])]
    return [term.name for holder in holders for term in holder.foreign_terms]


def evaluator(model, output):
    """Return `output`, an expression in the model's value variables, as a function of them."""
    function = model.compile_fn(
        output, inputs=model.value_vars, on_unused_input="ignore", **INTERPRETED
    )
    return lambda **point: function(point)


def assert_independent(draws):
    """Check that no column of `draws` is correlated with the draw before."""
    ranks = np.argsort(np.argsort(draws, axis=0), axis=0) - (len(draws) - 1) / 2
    correlation = (ranks[1:] * ranks[:-1]).mean(axis=0) / ranks.var(axis=0)
    assert np.abs(correlation).max() < Z_LIMIT / np.sqrt(len(draws))


def warm_step(model, own=None, tune=40, seed=1, **options):
    """Return our step after its warm-up, and the point that it has reached."""
    step = mrf.SegmentRescaleMetropolis(own, model=model, **options)
    return step, warm_up(step, model.initial_point(), tune, seed)


def warm_up(step, point, tune, seed):
    step.setup_chain(np.random.default_rng(seed), tune, 0)
    point = advance(step, point, tune)
    step.stop_tuning()
    return point


def advance(step, point, count):
    for _ in range(count):
        point, _ = step.step(point)
    return point
