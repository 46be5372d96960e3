"""A model for each block, written as the guides write it. Each takes a generator and a size."""

import numpy as np
import pymc as pm

import pymc_mrf as mrf
from benchmarks import workloads


def paper_field(rng, n):
    cells = mrf.Partition([*np.linspace(0, 12, n), np.inf])
    nu = mrf.MRFLogIntensity("nu", cells, alpha=50 / n, beta=1, gamma=n / 5)
    mrf.CellCounts("y", nu, observed=cells.count(workloads.skewed(rng, 2000)))


def learned_field(rng, n):
    cells = mrf.Partition([*np.linspace(0, 12, n), np.inf])
    precision = pm.LogNormal("precision", 0, 2)
    nu = mrf.MRFLogIntensity("nu", cells, curvature=1, precision=precision, per_unit=True)
    mrf.CellDensity("y", nu, cells, observed=workloads.skewed(rng, 10 * n))


def constrained_field(rng, n):
    cells = mrf.Partition(np.linspace(0, 8, n + 1))
    nu = mrf.MRFLogIntensity("nu", cells, gamma=1, per_unit=True, constraints=mrf.Decreasing())
    ends = np.arange(9)
    mrf.BracketCounts("y", nu, cells, ends, observed=rng.poisson(300 * 0.6 ** ends[:-1]))


def hazard(rng, n):
    data, cells = workloads.lifetimes(rng, n), mrf.Partition(np.linspace(0, 3, 61))
    precision = pm.LogNormal("precision", 5, 2)
    nu = mrf.MRFLogIntensity("nu", cells, curvature=1, precision=precision, level=(-3, 3))
    risk = data["covariates"]["dose"] * pm.Normal("slope")
    rows = {"event_observed": data["event_observed"], "observed": data["durations"]}
    mrf.CellHazard("y", nu, cells, log_risk=risk, **rows)


def graph_field(rng, n):
    data = workloads.lattice_map(rng, n)
    effect = mrf.MRFLogIntensity("nu", data["graph"], gamma=1, precision=pm.LogNormal("tau", 2, 1))
    mean = data["expected"] * pm.math.exp(pm.Normal("intercept") + effect)
    pm.Poisson("y", mean, observed=data["counts"])


def unknown_errors(rng, n):
    x = rng.normal(size=n)
    mean = pm.Normal("intercept", 0, 10) + x * pm.Normal("slope", 0, 10)
    nu, scale = mrf.StandardField("nu"), pm.HalfNormal("sigma", 5)
    mrf.FieldDistribution("y", nu, loc=mean, scale=scale, observed=x + rng.gumbel(size=n))


def latent_mixture(rng, n):
    noisy = workloads.skewed(rng, n) + rng.normal(size=n)
    true = mrf.MixtureValues("true", mrf.NormalMixturePrior("mix", span=noisy), shape=n)
    pm.Normal("y", true, 1, observed=noisy)


def process_mixture(rng, n):
    x = workloads.skewed(rng, n)
    mrf.MixtureValues("y", mrf.DirichletProcessMixture("mix", span=x), observed=x)


def polya_tree(rng, n):
    cells = mrf.Partition(np.linspace(0, 30, n + 1))
    counts = cells.count(workloads.skewed(rng, 1000))
    mrf.CellCounts("y", mrf.PolyaTree("nu", cells), observed=counts)


def step_intensity(rng, n):
    steps = mrf.StepIntensity("steps", window=(0, 100), typical_rate=n / 100)
    mrf.EventTimes("y", steps, observed=workloads.events(rng, n))


def hidden_chain(rng, n):
    chain = mrf.HiddenChain("regime", n, rate_prior=(1, 0.1))
    mrf.ChainCounts("y", chain, observed=workloads.regimes(rng, n)["counts"])


def regions(block, **options):
    def build(rng, n):
        data = workloads.lattice_map(rng, n)
        risks = getattr(mrf, block)("map", data["graph"], **options)
        mrf.RegionCounts("y", risks, data["expected"], observed=data["counts"])

    return build


BLOCK_MODELS = {
    "paper-field": (paper_field, 50),
    "learned-field": (learned_field, 100),
    "constrained-field": (constrained_field, 40),
    "cell-hazard": (hazard, 500),
    "graph-field": (graph_field, 100),
    "unknown-errors": (unknown_errors, 500),
    "latent-mixture": (latent_mixture, 200),
    "process-block": (process_mixture, 200),
    "tree-block": (polya_tree, 64),
    "step-intensity": (step_intensity, 500),
    "hidden-chain": (hidden_chain, 200),
    "potts-field": (regions("PottsField"), 100),
    "spatial-mixture": (regions("SpatialMixture", weights="grouped-continuous"), 100),
}
"""Each model, and a usual size: of cells for a field on a line, and otherwise of rows."""
