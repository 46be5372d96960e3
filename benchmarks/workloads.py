"""Simulated data of any size for each `fit_*` function."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import pymc_mrf as mrf


class Workload(NamedTuple):
    function: str
    usual: int
    """A usual number of rows."""
    simulate: Callable
    """Takes a generator and a number of rows, and returns the function's arguments."""

    def fit(self, arguments, **options):
        return getattr(mrf, self.function)(**arguments | options)


def skewed(rng, n):
    return np.where(rng.random(n) < 0.7, rng.gamma(3, size=n), rng.normal(9, 0.8, n).clip(0))


def log_concave(rng, n):
    return {"x": rng.gumbel(size=n), "constraints": mrf.LogConcave()}


def brackets(rng, n):
    edges = np.array([0, 1, 2, 3, 4, 6, 8, 10, np.inf])
    return {"brackets": edges, "counts": np.histogram(skewed(rng, n), edges)[0]}


def groups(rng, n):
    by = rng.integers(max(n // 200, 2), size=n)
    return {"x": rng.lognormal(0.2 * np.sin(by), 0.5), "by": by, "support": (0, None)}


def conditional(rng, n):
    age = rng.uniform(20, 65, n)
    return {"x": rng.lognormal(age / 60, 0.5), "covariates": {"age": age}, "support": (0, None)}


def banana(rng, n):
    x = rng.normal(size=n)
    return {"x": np.column_stack([x, x**2 / 2 + rng.normal(0, 0.5, n)])}


def lifetimes(rng, n):
    dose = rng.normal(size=n)
    life, end = rng.weibull(1.6, n) * np.exp(-0.3 * dose), rng.uniform(0.3, 3, n)
    rows = {"durations": np.minimum(life, end), "event_observed": life < end}
    return rows | {"covariates": {"dose": dose}}


def curve(rng, n):
    x = rng.uniform(0, 10, n)
    return {"x": x, "y": np.sin(x) + x / 5 + rng.normal(0, 0.4, n)}


def events(rng, n):
    """Return times in (0, 100), whose rate doubles at 60."""
    return np.interp(rng.uniform(0, 140, n), [0, 60, 140], [0, 60, 100])


def lattice_map(rng, n):
    """Return a square map, with raised risks in one corner."""
    side = round(np.sqrt(n))
    graph = mrf.Grid(np.arange(side + 1), np.arange(side + 1))
    risk = 1 + 0.6 * (np.sum(np.divmod(np.arange(side**2), side), axis=0) < 0.7 * side)
    expected = rng.gamma(3, 5, side**2)
    return {"counts": rng.poisson(expected * risk), "expected": expected, "graph": graph}


def regimes(rng, n):
    state = np.cumsum(rng.random(n) < 0.08) % 3
    return {"counts": rng.poisson(np.array([4, 10, 20])[state])}


def study(rng, n):
    x = skewed(rng, n)
    y, true = rng.random(n) < expit(0.3 * x - 2), np.where(np.arange(n) < n / 5, x, np.nan)
    return {"y": y, "surrogate": x + rng.normal(size=n), "true": true}


def values(**options):
    return lambda rng, n: {"x": skewed(rng, n)} | options


def disease_map(model):
    return Workload("fit_disease_map", 100, lambda *size: lattice_map(*size) | {"model": model})


WORKLOADS = {
    "density": Workload("fit_density", 1000, values(support=(0, None))),
    "log-concave": Workload("fit_density", 500, log_concave),
    "brackets": Workload("fit_density", 1000, brackets),
    "groups": Workload("fit_density", 1000, groups),
    "covariates": Workload("fit_density", 1000, conditional),
    "plane": Workload("fit_density", 500, banana),
    "circle": Workload("fit_density", 500, values(period=12)),
    "hazard": Workload("fit_hazard", 500, lifetimes),
    "regression": Workload("fit_regression", 500, curve),
    "intensity": Workload(
        "fit_intensity", 500, lambda *size: {"events": events(*size), "window": (0, 100)}
    ),
    "planar-intensity": Workload(
        "fit_intensity",
        500,
        lambda rng, n: {"events": rng.beta(2, 3, (n, 2)), "window": ((0, 1), (0, 1))},
    ),
    **{
        model: disease_map(model)
        for model in ("bym2", "bym", "potts", "logistic-normal", "grouped-continuous")
    },
    "mixture": Workload("fit_mixture", 200, values()),
    "process-mixture": Workload("fit_mixture", 200, values(prior="dirichlet-process")),
    "polya-tree": Workload("fit_partition", 1000, values()),
    "measurement-error": Workload("fit_measurement_error", 300, study),
    "changepoints": Workload(
        "fit_changepoints", 500, lambda *size: {"times": events(*size), "window": (0, 100)}
    ),
    "hmm": Workload("fit_hmm", 200, regimes),
}
