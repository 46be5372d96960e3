"""Maps and lattices beside nutpie: `python -m benchmarks.maps [case ...] [--ours]`.

The data are read from the folder that PYMC_MRF_DATA names. `z` is the largest gap between the two
samplers' posterior means, in Monte Carlo standard errors. The case `memory` has no peer.
"""

import argparse
import os
import resource
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.fft import dct
from scipy.sparse.csgraph import laplacian

import pymc_mrf as mrf
from benchmarks.timing import Peer, cpu_time, run_ours
from pymc_mrf.fit import planar
from pymc_mrf.fit.map_convolution import Convolution
from pymc_mrf.fit.map_data import MapData

BEI_WINDOW = ((0, 1000), (0, 500))


def read(name):
    return pd.read_csv(Path(os.environ["PYMC_MRF_DATA"]) / f"{name}.csv")


def scotland():
    """Return the data, and the sds of the priors on the coefficients and on sigma."""
    table = read("scotland_lip")
    graph, covariates = read("scotland_edges_connected"), table[["aff_pct"]] / 10
    return MapData.read(table["observed"], table["expected"], graph, covariates), 5


def germany():
    table = read("germany_oral")
    return MapData.read(table["observed"], table["expected"], read("germany_edges")), 1


def new_york():
    table = read("nyc_injuries")
    return MapData.read(table["injuries"], table["population"].clip(10), read("nyc_edges")), 1


def map_series(posterior):
    """Return every log risk and every parameter."""
    names = [name for name in ("intercept", "slope", "sigma", "rho") if name in posterior]
    return np.dstack([np.log(posterior["relative_risk"]), *(posterior[name] for name in names)])


def bym2(load):
    """Return our model, and nutpie's forms of the same posterior with the adaptations to try."""
    data, sd = load()
    priors = {"intercept": pm.Normal.dist(0, sd), "sigma": pm.HalfNormal.dist(sd)}
    priors |= {"slope": pm.Normal.dist(0, sd)} if data.covariate_names else {}
    convolution = Convolution.on("bym2", data.graph)
    weights, (first, second) = convolution.graph.adjacency, data.graph.edges.T
    size, counts = len(data.graph), data.ranges[:, 0]

    def peer(effect):
        trend = pm.Normal("intercept", 0, sd)
        if data.covariate_names:
            trend += data.covariates[:, 0] * pm.Normal("slope", 0, sd)
        sigma, rho = pm.HalfNormal("sigma", sd), pm.Beta("rho", 0.5, 0.5)
        log_risk = effect(trend, sigma * pt.sqrt(rho), sigma * pt.sqrt(1 - rho))
        risk = pm.Deterministic("relative_risk", pt.exp(log_risk))
        pm.Potential("counts", pt.dot(counts, log_risk) - pt.dot(data.expected, risk))

    def intrinsic():
        phi = pm.ZeroSumNormal("phi", 1e4, shape=size)
        pm.Potential("pairs", -weights.data[0] / 2 * pt.sum((phi[first] - phi[second]) ** 2))
        return phi

    def non_centred(trend, a, b):
        return trend + a * intrinsic() + b * pm.Normal("theta", shape=size)

    def centred(trend, a, b):
        return pm.Normal("log_risk", trend + a * intrinsic(), b)

    # In the Laplacian's eigenvectors the two effects are one, with half the unknowns.
    eigenvalues, basis = np.linalg.eigh(laplacian(weights).toarray())
    spectrum = np.append(0, 1 / eigenvalues[1:])

    def spectral(trend, a, b):
        return trend + basis @ (pt.sqrt(a**2 * spectrum + b**2) * pm.Normal("modes", shape=size))

    def spectral_centred(trend, a, b):
        log_risk = pm.Flat("log_risk", shape=size, initval=np.log((counts + 1) / data.expected))
        spread = pm.Normal.dist(0, pt.sqrt(a**2 * spectrum + b**2))
        pm.Potential("modes", pm.logp(spread, (log_risk - trend) @ basis).sum())
        return log_risk

    forms = {
        f.__name__: partial(peer, f) for f in (non_centred, centred, spectral, spectral_centred)
    }
    return convolution.build(data, priors), forms, size, map_series


def lattice_series(posterior):
    """Return the log precision, and every seventh log intensity."""
    return np.dstack([posterior["nu"].values[..., ::7], np.log(posterior["precision"].values)])


def bei_model(side):
    grid = mrf.Grid(*(np.linspace(*limits, side + 1) for limits in BEI_WINDOW))
    counts = grid.count(read("bei"))
    return grid, counts, planar.intensity_model(grid, counts, np.ones(len(grid)))


def bei(side=64):
    """The prior is diagonal in the cosine basis, which takes two small matrix products."""
    grid, counts, ours = bei_model(side)
    terms, area = planar.intensity_terms(grid, counts.sum(), grid.areas.sum()), grid.areas[0]
    basis = dct(np.eye(side), norm="ortho", axis=0)
    waves = 2 - 2 * np.cos(np.pi * np.arange(side) / side)
    roughness = np.add.outer(
        waves / grid.x_cells.widths[0] ** 2, waves / grid.y_cells.widths[0] ** 2
    )
    penalty = area * (terms["gamma"] * roughness + terms["curvature"] * roughness**2)
    varies = penalty > 0
    unit_sd = varies / np.sqrt(np.where(varies, penalty, 1))

    def peer(information):
        """Centre each mode as far as data with this information for each cell would fix it."""
        precision = pm.LogNormal("precision", *planar.LOG_PRECISION)
        centring = information * unit_sd**2 / (information * unit_sd**2 + 0.003)
        scale = pt.exp(-centring * pt.log(precision / 0.003) / 2)
        modes = pm.Normal("modes", 0, scale) / scale * unit_sd / pt.sqrt(precision)
        level = pm.Normal("level", *terms["level"]) + np.log(area)
        nu = pm.Deterministic("nu", (basis.T @ modes @ basis).ravel() + level)
        pm.Potential("counts", pt.dot(counts, nu) - pt.exp(nu).sum())

    forms = {"spectral": partial(peer, 0), "partly_centred": partial(peer, counts.mean() / 2)}
    return ours, forms, side**2, lattice_series


def memory(side=200, draws=20):
    model = bei_model(side)[2]
    step = partial(mrf.SegmentRescaleMetropolis, model.free_RVs, model=model)
    options = {"tune": draws, "chains": 1, "quiet": True, "compute_convergence_checks": False}
    _, seconds = cpu_time(
        lambda: pm.sample(draws, step=step(), model=model, random_seed=1, **options)
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{side} x {side} cells, {2 * draws} draws in {seconds:.0f} s, at most {peak:.2f} GB")


CASES = {
    "scotland": partial(bym2, scotland),
    "germany": partial(bym2, germany),
    "new_york": partial(bym2, new_york),
    "bei": bei,
}
STORED = ("relative_risk", "intercept", "slope", "sigma", "rho", "nu", "precision")


def compare(case, options):
    model, forms, size, series = CASES[case]()
    print(f"{case}, seed {options.seed}")
    ours = run_ours(model, options.seconds, seed=options.seed, series=series)
    print(ours, flush=True)
    runs = []
    for form in [] if options.ours else [f for f in options.forms or forms if f in forms]:
        peer = Peer(form, forms[form], size, options.seed, series, STORED)
        for adaptation in ("diag", "low_rank") if options.low_rank or size < 100 else ("diag",):
            try:
                runs.append(peer.run(adaptation, options.seconds, options.patience))
                print(f"{runs[-1]}  z {ours.summary.largest_z(runs[-1].summary):.1f}", flush=True)
            except TimeoutError as error:
                print(error, flush=True)
    if runs:
        best = max(runs, key=lambda run: run.rate)
        print(f"  {ours.rate / best.rate:,.1f} times the best peer ({best.name})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join([*CASES, "memory"]))
    parser.add_argument("--ours", action="store_true", help="leave out nutpie")
    parser.add_argument("--forms", nargs="*", help="the forms for nutpie, by default all")
    parser.add_argument("--low-rank", action="store_true", help="try it on large maps too")
    parser.add_argument("--seconds", type=float, default=4, help="CPU time to aim at for each run")
    parser.add_argument("--patience", type=float, default=40, help="CPU time to allow a warm-up")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for case in options.cases or ["memory", *CASES]:
        memory() if case == "memory" else compare(case, options)
