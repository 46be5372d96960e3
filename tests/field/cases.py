"""Small priors with every kind of term. Unequal widths and rates expose errors of sign."""

from functools import cache

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import log_softmax

import pymc_mrf as mrf
from tests import reference

EDGES = np.array([1.0, 1.5, 3.0, 4.0, 6.5])
FIVE = np.array([1.0, 1.5, 3.0, 4.0, 6.5, 7.2])
OPEN = np.array([-np.inf, 1.0, 1.5, 3.0, 4.0, np.inf])
ALPHA, BETA = np.array([2.0, 1.2, 3.0, 1.6]), np.array([0.5, 2.0, 1.0, 4.0])
GAMMAS = {"alpha": ALPHA, "beta": BETA}
GAMMAS_5 = {"alpha": np.append(ALPHA, 2.5), "beta": np.append(BETA, 3.0)}
SMOOTH = {**GAMMAS, "gamma": [0.7, 2.0, 1.2]}
COUNTS = np.array([5, 0, 9, 3])
SLOPE = [(0, 4, 1)]
VARIATION = mrf.Clique(lambda left, right: -1.5 * abs(right - left - 0.3), size=2)
SKEWED = mrf.Clique(lambda a, b, c: -0.2 * (a - 2 * b + 0.5 * c - 1) ** 2, size=3)

PRIORS = {
    "gammas": GAMMAS,
    "gamma": SMOOTH,
    "delta": {**GAMMAS, "delta": [1.5, -2.0, 0.0]},
    "epsilon": {**GAMMAS, "epsilon": [2.0, 0.8]},
    "curvature": {**GAMMAS, "curvature": [3.0, 1.0], "precision": 2.5},
    "third": {**GAMMAS, "third": 0.8},
    "all terms": {**SMOOTH, "delta": -0.7, "epsilon": 1.1, "curvature": 2.0, "third": 0.2},
    "borrowed propriety": {"alpha": [3.0, 0, 0, 1.0], "beta": [0, 2.0, 0, 1.0], "gamma": 2.0},
    "heavy tails": {**SMOOTH, "df": 3},
    "centre": {**SMOOTH, "centre": stats.lognorm(0.4, scale=2)},
    "break": {**SMOOTH, "curvature": 2.0, "delta": 1.0, "breaks": [1.5]},
    "log axis": {**SMOOTH, "curvature": 2.0, "delta": 0.5, "axis": np.log},
    "per unit": {**SMOOTH, "curvature": 1.0, "delta": 0.8, "epsilon": 0.5, "per_unit": True},
    "clique": {**GAMMAS, "cliques": [VARIATION]},
    "infinite cells": {**GAMMAS_5, "edges": OPEN, "gamma": 2.0, "epsilon": 1.0, "delta": -1.0},
    "pinned": {"gamma": [0.7, 2.0, 1.2]},
    "normal level": {"gamma": [0.7, 2.0, 1.2], "level": (0.8, 0.6), "centre": [4, 1, 2, 3]},
    "free slope": {"curvature": [3.0, 1.0], "trends": SLOPE},
    "free parabola": {"edges": FIVE, "third": [0.5, 2.0], "trends": [(0, 5, 2)]},
    "partly held slope": {"curvature": 2.0, "gamma": [0, 1.5, 0], "trends": SLOPE},
    "gap": {"gamma": [1.0, 0, 2.0], "jumps": [(1, 3.0)]},
    "gaussian break": {
        **{"edges": FIVE, "curvature": 2.0, "gamma": 0.5, "breaks": [4.0]},
        "jumps": [(2, 3.0)],
    },
    "gaussian infinite cells": {
        **{"edges": OPEN, "curvature": 2.0, "level": (0, 1), "per_unit": True},
        **{"trends": [(1, 4, 1)], "jumps": [(0, 1.0), (3, 1.0)]},
    },
    "gaussian heavy tails": {"gamma": [0.7, 2.0, 1.2], "df": 5},
    "patches": {"edges": FIVE, "gamma": 1.0, "curvature": 2.0, "df": 5, "patches": [3.0]},
    "gaussian soft": {"gamma": 1.0, "delta": -1.0, "epsilon": 1.0, "level": (0.5, 1.0)},
    "gaussian clique": {"cliques": [SKEWED], "gamma": 1.0},
    "increasing": {**SMOOTH, "constraints": [mrf.Increasing()]},
    "decreasing": {**GAMMAS, "constraints": [mrf.Decreasing()]},
    "log-concave": {**SMOOTH, "constraints": [mrf.LogConcave()]},
    "unimodal": {**GAMMAS_5, "edges": [1, 2.5, 2.7, 4, 6.5, 7.2], "constraints": [mrf.Unimodal()]},
    "up then down": {**GAMMAS, "constraints": [mrf.Increasing(upper=3), mrf.Decreasing(lower=2)]},
    "down then up": {"gamma": 1.0, "constraints": [mrf.Decreasing(1, 3), mrf.Increasing(2, 7)]},
    "concave and decreasing": {
        **{"gamma": 0.5, "curvature": 1.0, "level": (0, 1)},
        "constraints": [mrf.LogConcave(), mrf.Decreasing(lower=1.5)],
    },
    "unimodal and concave": {
        **{"gamma": 1.0, "df": 5},
        "constraints": [mrf.Unimodal(), mrf.LogConcave(lower=1.5)],
    },
    "shape beside tails": {**GAMMAS_5, "edges": OPEN, "constraints": [mrf.Decreasing()]},
}


def partition(edges=EDGES, **options):
    return mrf.Partition(edges, tails=reference.TAIL, **options)


CELLS = partition()


def exact_prior(case, **changes):
    return reference.Prior(**{"edges": EDGES} | PRIORS[case] | changes)


def arguments(case, **changes):
    given = {"edges": EDGES} | PRIORS[case] | changes
    ours = {key: given[key] for key in given.keys() - {"edges", "trends", "jumps"}}
    return {"domain": partition(given["edges"]), **ours}


def field(case="gamma", name="nu", **changes):
    return mrf.MRFLogIntensity(name, **arguments(case, **changes))


def counts_for(size):
    return np.append(COUNTS, 2)[:size]


def multinomial(nu, counts=None):
    return log_softmax(nu, axis=-1) @ (counts_for(nu.shape[-1]) if counts is None else counts)


def poisson(nu, exposure=2.0):
    return nu @ counts_for(nu.shape[-1]) - (exposure * np.exp(nu)).sum(-1)


def counted_model(case="gamma", likelihood=multinomial, model=None, **changes):
    with model or pm.Model() as model:
        nu = field(case, **changes)
        counts = counts_for(exact_prior(case).size)
        if likelihood is multinomial:
            mrf.CellCounts("y", nu, observed=counts)
        else:
            mrf.PoissonCounts("y", nu, exposure=2.0, observed=counts)
    return model


@cache
def exact_posterior(case="gamma", likelihood=multinomial):
    return exact_prior(case).posterior(likelihood)


def learned_model(case, likelihood=multinomial):
    """Return the counted model with a lognormal precision."""
    with pm.Model() as model:
        return counted_model(case, likelihood, model, precision=pm.LogNormal("tau", 0, 0.8))


@cache
def exact_learned(case, likelihood=multinomial):
    return exact_prior(case).with_random_precision(stats.norm(0, 0.8).logpdf, likelihood)
