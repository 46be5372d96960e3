"""Posteriors to time. Each is written once with our blocks, and by hand for nutpie in several ways.

A problem returns our model and a dictionary of functions that fill in a model for nutpie.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

import pymc_mrf as mrf
from examples import income

BRACKETS = [0, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 75, 100, 125, 150, 200, np.inf]
TREND_SD = 10


def equal_cells(lower, upper, count):
    return mrf.Partition(np.linspace(lower, upper, count + 1))


def multinomial(nu, counts):
    return pt.dot(counts, nu) - counts.sum() * pt.logsumexp(nu)


def income_prior(size):
    """Return the paper's prior, refined so that it means the same on `size` cells."""
    cells = mrf.Partition([-np.inf, *np.linspace(0, 100, size - 1), np.inf])
    finer = (size - 2) / 50
    alpha = np.where(cells.finite, 2 / finer, 2)
    gamma = np.interp(
        cells.edges[2:-2], income.CELLS.edges[2:-2], income.paper_prior()["gamma"][1:-1]
    )
    beta = alpha / sum(income.guess_parts(cells))
    return cells, {"alpha": alpha, "beta": beta, "gamma": np.pad(gamma * finer, 1)}


def wages(size):
    cells, prior = income_prior(size)
    alpha, beta, gamma = prior.values()
    counts = cells.count(
        np.random.default_rng(0).choice(income.load_incomes(), 2000, replace=False)
    )
    with pm.Model() as ours:
        mrf.CellCounts("y", mrf.MRFLogIntensity("nu", cells, **prior), observed=counts)
    start = np.log(alpha / beta)

    def peer(centred):
        if centred:
            nu = pm.Flat("nu", shape=size, initval=start)
        else:
            sd = 1 / np.sqrt(np.where(gamma > 0, gamma, 1))
            steps = pm.Flat("steps", shape=size - 1, initval=np.diff(start) / sd) * sd
            path = pt.concatenate([[0], steps.cumsum()])
            nu = pm.Deterministic(
                "nu", path - path[1:-1].mean() + pm.Flat("level", initval=start.mean())
            )
        smoothness = pt.dot(gamma, pt.diff(nu) ** 2) / 2
        gammas = pt.dot(alpha, nu) - pt.dot(beta, pt.exp(nu))
        pm.Potential("q", gammas - smoothness + multinomial(nu, counts))

    return ours, {"centred": partial(peer, True), "increments": partial(peer, False)}


def whitening_basis(size, order, weight):
    """Return the modes of a penalty on differences, smoothest first, scaled to their prior sd."""
    differences = np.diff(np.eye(size), order, axis=0)
    eigenvalues, basis = np.linalg.eigh(weight * differences.T @ differences)
    return np.ascontiguousarray(basis[:, order:] / np.sqrt(eigenvalues[order:]))


def curvature_field(size, curvature, precision, centred_modes):
    """Build the curvature prior in its eigenbasis, with the smoothest modes centred."""
    basis = whitening_basis(size, 2, curvature / 4)  # A dip is half a second difference.
    sd, parts = precision**-0.5, []
    if centred_modes:
        parts.append(pm.Normal("smooth", 0, sd, shape=centred_modes))
    if centred_modes < size - 2:
        parts.append(pm.Normal("rough", shape=size - 2 - centred_modes) * sd)
    line = (np.arange(size) + 0.5) / size - 0.5
    slope = pm.Normal("rise", 0, TREND_SD) * line
    return pm.Deterministic("nu", pt.dot(basis, pt.concatenate(parts)) + slope)


def learned_precision():
    cells = equal_cells(1, 6, 200)
    eruptions = np.loadtxt(income.HERE / "data/faithful.csv", skiprows=1, delimiter=",")[:, 0]
    counts, curvature = cells.count(eruptions), 1e4
    with pm.Model() as ours:
        precision = pm.LogNormal("precision", 0, 3)
        nu = mrf.MRFLogIntensity("nu", cells, curvature=curvature, precision=precision)
        mrf.CellCounts("y", nu, observed=counts)

    def peer(centred_modes):
        nu = curvature_field(200, curvature, pm.LogNormal("precision", 0, 3), centred_modes)
        pm.Potential("y", multinomial(nu, counts))

    return ours, {"non-centred": partial(peer, 0), "8 modes centred": partial(peer, 8)}


def log_concave():
    cells, curvature = equal_cells(0, 16, 200), 3e5
    counts = cells.count(np.random.default_rng(0).gamma(4, size=1000))
    with pm.Model() as ours:
        nu = mrf.MRFLogIntensity("nu", cells, curvature=curvature, constraints=[mrf.LogConcave()])
        mrf.CellCounts("y", nu, observed=counts)
    line = (np.arange(200) + 0.5) / 200 - 0.5

    def peer(transform):
        bends = pm.HalfNormal("bends", shape=198, default_transform=transform)
        path = pt.concatenate([[0, 0], (-2 * bends / np.sqrt(curvature)).cumsum().cumsum()])
        level = path - pt.dot(path, line) / (line @ line) * line
        nu = pm.Deterministic("nu", level + pm.Normal("rise", 0, TREND_SD) * line)
        pm.Potential("y", multinomial(nu, counts))

    transforms = pm.distributions.transforms
    return ours, {
        "log bends": partial(peer, transforms.log),
        "softplus bends": partial(peer, transforms.log_exp_m1),
    }


def negative_binomial():
    cells, gamma = mrf.Partition(np.arange(1001)), 2000
    mean = 10 * np.exp(np.sin(cells.centres / 125))
    counts = np.random.default_rng(0).negative_binomial(5, 5 / (5 + mean))
    with pm.Model() as ours:
        nu = mrf.MRFLogIntensity("nu", cells, gamma=gamma, level=(0, 5))
        pm.NegativeBinomial("y", mu=pt.exp(nu), alpha=5, observed=counts)

    def peer(form):
        if form == "centred":
            nu = pm.Flat("nu", shape=1000, initval=np.full(1000, 2.0))
            pm.Potential("q", -gamma / 2 * pt.sum(pt.diff(nu) ** 2) - (nu.mean() / 5) ** 2 / 2)
        else:
            z = pm.Normal("z", shape=999)
            if form == "increments":
                path = pt.concatenate([[0], z.cumsum() / np.sqrt(gamma)])
            else:
                path = pt.dot(whitening_basis(1000, 1, gamma), z)
            nu = pm.Deterministic("nu", path - path.mean() + pm.Normal("level", 0, 5))
        pm.NegativeBinomial("y", mu=pt.exp(nu), alpha=5, observed=counts)

    return ours, {form: partial(peer, form) for form in ("centred", "increments", "eigenbasis")}


def brackets(n):
    cells, curvature = equal_cells(0, 400, 200), 1e4
    counts = np.random.default_rng(0).multinomial(
        n, np.diff(stats.lognorm(0.8, scale=50).cdf(BRACKETS))
    )
    with pm.Model() as ours:
        nu = mrf.MRFLogIntensity("nu", cells, curvature=curvature)
        mrf.BracketCounts("y", nu, cells, BRACKETS, observed=counts)
    shares = cells.shares(BRACKETS[:-1], BRACKETS[1:]).toarray()

    def peer():
        nu = curvature_field(200, curvature, 1.0, 0)
        masses = pt.dot(shares, pt.exp(nu - nu.max()))
        pm.Potential("y", pt.dot(counts, pt.log(masses)) - n * pt.log(masses.sum()))

    return ours, {"non-centred": peer}


PROBLEMS = {
    "wages-52": partial(wages, 52),
    "wages-1000": partial(wages, 1000),
    "learned-precision": learned_precision,
    "log-concave": log_concave,
    "negative-binomial": negative_binomial,
    "brackets-1e3": partial(brackets, 1000),
    "brackets-1e6": partial(brackets, 1_000_000),
}
