"""Potts fields and spatial mixtures: `python -m benchmarks.potts [case ...]`.

The German map is read from the folder that PYMC_MRF_DATA names.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import softmax

import pymc_mrf as mrf
from benchmarks import maps
from benchmarks.timing import Peer, cpu_time
from pymc_mrf.fit import map_mixtures
from pymc_mrf.hidden.potts.moves.clusters import Edges
from pymc_mrf.hidden.potts.normaliser import normaliser, path_sample
from pymc_mrf.hidden.regions.parts import DEFAULT_MAX_K, log_weights_of_k
from pymc_mrf.mcmc.blocks import law_of

KINDS = ("potts", "logistic-normal", "grouped-continuous")
WANTED_ESS = 400
QUIET = {"quiet": True, "compute_convergence_checks": False, "cores": 1}
ess = partial(array_stats.ess, chain_axis=0, draw_axis=1)


def block(kind, graph, **options):
    if kind == "potts":
        return mrf.PottsField("", graph, **options), mrf.PottsClusterStep
    return mrf.SpatialMixture("", graph, kind, **options), mrf.SpatialMixtureStep


def edges_of(graph):
    return Edges.of(len(graph), *graph.edges.T, np.ones(len(graph.edges)))


def time_potts():
    """Everything from the data to the draws, with one chain from k = 1 and one from the cap."""
    data, start, draws = maps.germany()[0], time.process_time(), 500
    (model, step), building = cpu_time(partial(map_mixtures.build, "potts", data, {}))
    options = {"chains": 2, "initvals": [{"k": 1}, {"k": DEFAULT_MAX_K}], **QUIET}
    while True:
        found = pm.sample(
            draws, tune=200, step=step, model=model, random_seed=1, **options
        ).posterior
        seconds = time.process_time() - start
        series = np.dstack([found["k"], found["psi"], found["relative_risk"]])
        if (least := ess(series).min()) >= WANTED_ESS:
            break
        draws *= 2
    rhat = array_stats.rhat(series, chain_axis=0, draw_axis=1).max()
    means = ", ".join(f"{name} {found[name].mean('draw').values.round(3)}" for name in ("k", "psi"))
    print(
        f"{seconds:.1f} s: normaliser {building:.1f} s, ESS {least:.0f}, R-hat {rhat:.3f}, {means}"
    )


def time_nutpie(form):
    """One chain's compiling and warm-up, and just as many draws as the ESS needs."""
    _, forms, size, series = maps.bym2(maps.germany)
    names = ("relative_risk", "intercept", "sigma", "rho")
    peer = Peer(form, forms[form], size, series=series, names=names)
    run = peer.run("diag", 2, 60)
    seconds = run.compiling + run.warm_up + WANTED_ESS / run.rate_after_warm_up
    print(f"{seconds:.1f} s: compiling {run.compiling:.1f} s, warm-up {run.warm_up:.1f} s")


def speed():
    """Each contestant runs in a new process, first with empty disk caches and then with those."""
    calls = ["time_potts()", *(f"time_nutpie({f!r})" for f in ("non_centred", "spectral_centred"))]
    seconds = np.zeros((len(calls), 2))
    for row, call in enumerate(calls):
        with tempfile.TemporaryDirectory() as cache:
            caches = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            command = [sys.executable, "-c", f"from benchmarks.potts import *; {call}"]
            for column, state in enumerate(("cold", "warm")):
                line = subprocess.check_output(command, env=os.environ | caches, text=True).strip()
                seconds[row, column] = float(line.split()[0])
                print(f"  {call:32} {state}  {line}", flush=True)
    cold, warm = seconds[0] / seconds[1:].min(axis=0)
    print(f"  Potts over the faster BYM2: {cold:.2f} cold, {warm:.2f} warm (at most 4 is wanted)")


def lattice_theta(k, psi, width, length):
    """Return theta exactly, by adding one site at a time to a row of `width` colours."""
    same = np.eye(k)
    state, total, bond = np.ones((k,) * width), 0.0, same + np.exp(-psi) * (1 - same)
    for row, site in np.ndindex(length, width):
        if row:
            state = np.moveaxis(np.tensordot(bond, state, (1, site)), 0, site)
        if site:
            state = state * bond.reshape(k, k, *[1] * (width - site - 1))
        total += np.log(state.max())
        state = state / state.max()
    return total + np.log(state.sum()) + psi * (2 * width * length - width - length)


def normaliser_error():
    rng, psi = np.random.default_rng(1), np.linspace(0, 3, 16)
    tree = mrf.Graph.from_edges([(rng.integers(i), i) for i in range(1, 200)])
    graphs = {"tree of 200": (tree, lambda k, psi: np.log(k) + 199 * np.log(k - 1 + np.exp(psi)))}
    for width, length in (3, 3), (4, 50):
        lattice = mrf.Grid(np.arange(width + 1), np.arange(length + 1))
        exact = partial(lattice_theta, width=width, length=length)
        graphs[f"{width} x {length} lattice"] = lattice, exact
    for name, (graph, exact) in graphs.items():
        table, seconds = cpu_time(partial(path_sample, edges_of(graph), 8, rng))
        misses = np.array([table.at(k, p) - exact(k, p) for k in range(2, 9) for p in psi])
        print(
            f"  {name:16} stated error {table.errors.max():.3f}, rms miss "
            f"{np.sqrt(np.mean(misses**2)):.3f}, largest {abs(misses).max():.3f}, {seconds:.1f} s"
        )
    data = maps.germany()[0]
    found = mrf.fit_disease_map(*_arguments(data), model="potts", random_seed=1).idata.posterior
    k, psi, edges = found["k"].values.ravel(), found["psi"].values.ravel(), edges_of(data.graph)
    used, other = normaliser(edges, DEFAULT_MAX_K), path_sample(edges, DEFAULT_MAX_K, rng)
    weights = softmax([used.at(*pair) - other.at(*pair) for pair in zip(k, psi, strict=True)])
    risks = found["relative_risk"].values.reshape(k.size, -1)
    print(f"  Germany: stated errors by k {used.errors.round(2)}")
    print(f"    p(k | y), k = 1, 2, ...  {(np.bincount(k) / k.size)[1:].round(3)}")
    print(f"    with a second table      {np.bincount(k, weights)[1:].round(3)}")
    print(f"    largest change in a risk {np.abs(weights @ risks - risks.mean(axis=0)).max():.4f}")


def _arguments(data):
    return data.ranges[:, 0], data.expected, data.graph


def prior(runs, tables=0):
    """With no counts, compare the draws of k and psi with their priors.

    Potts draws are then reweighted from the normaliser in use to the mean of further `tables`.
    """
    graph, rng = maps.germany()[0].graph, np.random.default_rng(1)
    others = [path_sample(edges_of(graph), DEFAULT_MAX_K, rng) for _ in range(tables)]
    for kind, k, draws in runs:
        with pm.Model():
            risks, step = block(kind, graph, k=k)
            mrf.RegionCounts("y", risks, 1.0, observed=np.full(len(graph), np.nan))
            options = {"tune": 150, "chains": 1, "var_names": ["k", "psi"], "random_seed": 1}
            found = pm.sample(draws, step=step(warn_at_cap=False), **options, **QUIET).posterior
        counts, psi = found["k"].values[0], found["psi"].values[0]
        compare = partial(_compare, counts, psi / law_of(risks.psi).upper, k)
        compare(f"{kind}, {'default' if k is None else 'uniform'} k", np.zeros(draws))
        if others:
            used, *rest = (
                [table.at(*pair) for pair in zip(counts, psi, strict=True)]
                for table in (law_of(risks.allocation).normaliser, *others)
            )
            compare("  reweighted", used - np.mean(rest, axis=0))


def _compare(counts, share_of_psi, k, name, log_weights):
    chances = softmax(log_weights_of_k(k, None))
    likely, fifths = np.flatnonzero(chances > 0.02), (5 * share_of_psi).astype(int)
    hits = 1.0 * np.hstack([counts[:, None] == likely + 1, fifths[:, None] == range(5)])
    wanted, sizes = np.append(chances[likely], [0.2] * 5), ess(hits[None], method="mean")
    gaps = np.abs(softmax(log_weights) @ hits - wanted)
    z = gaps / np.sqrt(wanted * (1 - wanted) / sizes)
    print(
        f"  {name:30} largest gap {gaps.max():.3f}, largest z {z.max():.1f} of {z.size}, "
        f"least ESS {sizes.min():.0f}",
        flush=True,
    )


def true_risks():
    """Return a map of plateaus with sharp edges, and a smooth one with the same sd of log risk."""
    x, y = stats.zscore(maps.read("germany_oral")[["x", "y"]].to_numpy()).T
    sharp = np.where(y > 0.8 + 0.3 * x, 0.7, 1.0)
    sharp[(np.hypot(x + 0.8, y + 0.6) < 0.7) | (np.hypot(x - 1.2, y + 0.2) < 0.55)] = 1.5
    smooth = stats.zscore(np.sin(1.6 * x) + np.cos(1.4 * y + 0.5 * x))
    return {"sharp": sharp, "smooth": np.exp(np.log(sharp).std() * smooth)}


def risk_errors(replicates=6):
    data, rng = maps.germany()[0], np.random.default_rng(1)
    kinds, options = ("bym2", "potts", "grouped-continuous"), {"chains": 1, "tune": 150}
    for name, truth in true_risks().items():
        errors = np.zeros((replicates, len(kinds)))
        for i in range(replicates):
            arguments = rng.poisson(data.expected * truth), data.expected, data.graph
            for j, kind in enumerate(kinds):
                fit = mrf.fit_disease_map(
                    *arguments, model=kind, draws=200, random_seed=i, **options
                )
                errors[i, j] = np.sqrt(np.mean((fit.table()["relative_risk"] - truth) ** 2))
        for kind, column in zip(kinds, errors.T, strict=True):
            print(
                f"  {name:6} {kind:19} root mean square error {column.mean():.4f} "
                f"+- {stats.sem(column):.4f}, below BYM2 in {np.sum(column < errors[:, 0])} of "
                f"{replicates}",
                flush=True,
            )


def slope_bias(replicates=30, true_slope=0.2):
    """The covariate is a new intrinsic field each time, so is independent of the sharp map."""
    data, truth = maps.germany()[0], true_risks()["sharp"]
    field = mrf.MRFLogIntensity.dist(data.graph.scaled(), gamma=1)
    covariates = stats.zscore(pm.draw(field, replicates, random_seed=1), axis=1)
    means = data.expected * truth * np.exp(true_slope * covariates)
    counts = np.random.default_rng(2).poisson(means)
    for kind in KINDS:
        with pm.Model() as model:
            x, y = pm.Data("x", covariates[0]), pm.Data("y", counts[0])
            (risks, step), slope = block(kind, data.graph), pm.Normal("slope", 0, 2.5)
            mrf.RegionCounts("cases", risks, data.expected * pt.exp(x * slope), observed=y)
            draws, options = [], {"tune": 50, "chains": 1, "var_names": ["slope"], **QUIET}
            for i in range(replicates):
                pm.set_data({"x": covariates[i], "y": counts[i]})
                steps = step(model.free_RVs, warn_at_cap=False)
                draws.append(
                    pm.sample(150, step=steps, random_seed=i, **options).posterior["slope"][0]
                )
        misses, sds = np.mean(draws, axis=1) - true_slope, np.std(draws, axis=1)
        print(
            f"  {kind:19} bias {misses.mean():+.4f} +- {stats.sem(misses):.4f}, sd of estimates "
            f"{misses.std(ddof=1):.4f}, mean posterior sd {sds.mean():.4f}",
            flush=True,
        )


CASES = {
    "speed": speed,
    "normaliser": normaliser_error,
    "potts-prior": partial(
        prior, [("potts", None, 200_000), ("potts", np.ones(DEFAULT_MAX_K), 40_000)], 4
    ),
    "spatial-prior": partial(prior, [(kind, None, 1500) for kind in KINDS[1:]]),
    "risks": risk_errors,
    "slopes": slope_bias,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    # The simulations use short single chains, since only their means count.
    warnings.filterwarnings("ignore", "The chains may not have converged")
    for case in parser.parse_args().cases or CASES:
        print(case, flush=True)
        print(f"  ({cpu_time(CASES[case])[1]:.0f} CPU s in this process)", flush=True)
