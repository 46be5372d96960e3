"""Pooled and separate groups: `python -m benchmarks.groups [case ...]`."""

import argparse
import time
import warnings
from functools import partial
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import linalg
from scipy.special import log_softmax

import pymc_mrf as mrf
from benchmarks.sampler import MEASURES
from benchmarks.timing import Peer, cpu_time, run_ours, run_peers, summarise
from pymc_mrf.fit.pooled import Pool
from pymc_mrf.fit.sampling import sample

WAGES = Path(__file__).parents[1] / "examples" / "data" / "cps1988_education.csv"
NAMES = ("nu", "deviation", "precision", "deviation_scale")
SMALL, FOLDS = 250, 5
# The largest heaps, at multiples of 5,000 dollars a year, lie this far apart.
HEAP_SPACING = 118.7


def posed(x, by):
    """Return the problem that `fit_density` would sample, on 100 cells."""
    with patch.object(Pool, "fit", lambda pool, *_, **__: pool):
        return mrf.fit_density(x, by=by, support=(0, None), cells=99)


def series(pool, posterior, groups=slice(None)):
    """Return the log hyperparameters, and each group's log p in every ninth cell, ends included."""
    shared, deviations = posterior["nu"].values, posterior["deviation"].values[:, :, groups]
    fields = (shared + own @ pool.splines.basis for own in np.moveaxis(deviations, 2, 0))
    log_p = [log_softmax(nu, axis=-1)[..., ::9].copy() for nu in fields]
    scalars = [np.log(posterior[name].values) for name in NAMES[2:]]
    return np.dstack([*log_p, *scalars])


def quadratic_form(model, name, scalar):
    """Return a field's mean, and the parts of its precision matrix that do and do not scale."""
    field, other = (model.rvs_to_values[model[v]] for v in (name, scalar))
    slope = pt.grad(model.logp([model[name]]), field)
    gradient, shape = pytensor.function([field, other], slope), model.initial_point()[name].shape

    def at(log_scalar):
        points = np.vstack([np.zeros(shape[-1]), np.eye(shape[-1])])
        rows = np.array(
            [np.atleast_2d(gradient(x + np.zeros(shape), log_scalar))[0] for x in points]
        )
        return rows[0], rows[0] - rows[1:]

    pull, whole = at(0.0)
    scaled = at(np.log(2) if scalar == "precision" else -np.log(2) / 2)[1] - whole
    return np.linalg.solve(whole, pull), scaled, whole


def modes(scaled, whole, information):
    """Return white modes that the data inform independently, how much, and the unscaled modes."""
    shares, vectors = linalg.eigh(scaled, whole)
    free = vectors[:, shares > 0.5]
    amounts, turn = np.linalg.eigh(free.T @ information @ free)
    return free @ turn, amounts.clip(0), vectors[:, shares <= 0.5]


def peers(pool, model, typical):
    """Return the posterior in eigenbases: non-centred, and centred as far as the data inform it.

    The second is told the `typical` precisions. It also shears each level of the hierarchy
    against the one above, so that a large group's coordinates are those of its own density.
    """
    counts, basis = pool.tally.counts, pool.splines.basis
    shares = (counts + 1e-3) / (counts + 1e-3).sum(axis=1, keepdims=True)
    fisher = [n * (np.diag(p) - np.outer(p, p)) for n, p in zip(counts.sum(1), shares, strict=True)]
    mean, *forms = quadratic_form(model, "nu", "precision")
    shared, known, anchored = modes(*forms, sum(fisher))
    forms = quadratic_form(model, "deviation", "deviation_scale")[1:]
    found = [modes(*forms, basis @ own @ basis.T)[:2] for own in fisher]
    bases, informed = map(np.array, zip(*found, strict=True))
    one = modes(*forms, basis @ sum(fisher) @ basis.T)[0]
    lumps = model["reported"].owner.inputs[-1].eval()
    hyperprior = [value.eval() for value in model["precision"].owner.inputs[2:]]

    def build(centred):
        precision, scale = (
            pm.LogNormal("precision", *hyperprior),
            pm.HalfCauchy("deviation_scale", 1),
        )
        w = centred * known / (known + typical[0])
        z = pm.Normal("z", 0, precision ** (-w / 2)) * precision ** ((w - 1) / 2)
        nu = pm.Deterministic("nu", mean + shared @ z + anchored @ pm.Normal("a", shape=2))
        pinned = centred * (1 - 1 / (1 + counts.sum(axis=0) * lumps**2))
        reported = pm.Normal("lumps", pinned * nu, lumps) + (1 - pinned) * nu
        if centred:
            v = informed / (informed + typical[1])
            against = (
                np.einsum("gmj,mk,gkl->gjl", bases, basis, fisher)
                / (informed + typical[1])[..., None]
            )
            shear = (against.reshape(-1, mean.size) @ (reported - mean)).reshape(v.shape)
            sd = pt.exp(v * pt.log(scale))
            u = pm.Normal("u", shear * sd / scale, sd)
            own = u * scale / sd - shear
            deviation = pt.sum(bases * own[:, None], axis=-1)
        else:
            deviation = scale * pm.Normal("u", shape=informed.shape) @ one.T
        eta = reported + pm.Deterministic("deviation", deviation) @ basis
        pm.Potential("y", pt.sum(counts * eta) - counts.sum(axis=1) @ pt.logsumexp(eta, axis=1))

    return {"non-centred": partial(build, False), "partly centred": partial(build, True)}


def wage_problem():
    wages = pd.read_csv(WAGES)
    pool = posed(wages["wage"], wages["education"])
    return pool, pool.model(), partial(series, pool)


def speed(options):
    pool, model, judged = wage_problem()
    ours = run_ours(model, options.seconds, seed=options.seed, series=judged)
    print(ours, flush=True)
    typical, runs = np.exp(ours.summary.means[-2:] * [1, -2]), []
    limits = 999, options.seconds, options.patience, options.seed
    for run in run_peers(peers(pool, model, typical), *limits, judged, NAMES):
        print(f"{run}  z {ours.summary.largest_z(run.summary):.1f}", flush=True)
        runs.append(run)
    for measure, meaning in MEASURES.items():
        rate = attrgetter(measure)
        best = max(runs, key=rate)
        print(f"  {rate(ours) / rate(best):,.1f} times {meaning} ({best.name})")


def agreement(options, draws=40_000):
    """Compare long chains, and each tenth of nutpie's with the rest of its own."""
    pool, model, judged = wage_problem()
    run = {"draws": draws, "chains": 1, "random_seed": options.seed, "progressbar": False}
    ours = summarise(sample(model, run)["posterior"], judged)
    print(f"pymc_mrf: least ESS {ours.ess:,.0f}", flush=True)
    for name, build in peers(pool, model, np.exp(ours.means[-2:] * [1, -2])).items():
        compiled = Peer(name, build, 999, names=NAMES).compiled
        run = {"draws": draws, "chains": 1, "seed": options.seed, "progress_bar": False}
        accept = 0.95 if name == "non-centred" else 0.8  # or it diverges
        trace = nutpie.sample(compiled, target_accept=accept, save_warmup=False, **run)
        chain, tenth = judged(trace.posterior), np.arange(draws) * 10 // draws
        summary = partial(summarise, series=np.asarray)
        whole = summary(chain)
        own = [
            summary(chain[:, tenth == i]).largest_z(summary(chain[:, tenth != i]))
            for i in range(10)
        ]
        z = (ours.means - whole.means) / np.hypot(ours.errors, whole.errors)
        print(
            f"nutpie, {name}: least ESS {whole.ess:,.0f}, largest z {np.abs(z).max():.1f}, root "
            f"mean square {np.sqrt(np.mean(z**2)):.2f}; against itself {np.round(own, 1)}",
            flush=True,
        )


def simulated(groups, seed):
    """Return lognormal groups of 20 to 2,000 values, which differ in median and spread."""
    rng = np.random.default_rng(seed)
    by = np.repeat(np.arange(groups), np.geomspace(20, 2000, groups).astype(int))
    median, sigma = rng.normal(0, 0.25, groups), 0.6 * rng.lognormal(0, 0.1, groups)
    return rng.lognormal(median[by], sigma[by]), by


def scaling(options):
    run = {
        "draws": 500,
        "tune": 300,
        "chains": 1,
        "random_seed": np.random.default_rng(options.seed),
        "progressbar": False,
    }
    sample(posed(*simulated(3, 0)).model(), run | {"draws": 10, "tune": 10})
    print("groups  CPU s  ms per group  least ESS  CPU ms per group and effective draw")
    for groups in options.groups or (20, 100, 500):
        pool = posed(*simulated(groups, options.seed))
        idata, seconds = cpu_time(lambda pool=pool: sample(pool.model(), run))
        some = np.linspace(0, groups - 1, 20).astype(int)
        ess = summarise(idata["posterior"], partial(series, pool, groups=some)).ess
        each = 1e3 * seconds / groups
        print(f"{groups:6} {seconds:6.1f} {each:13.0f} {ess:10.0f} {each / ess:10.3f}", flush=True)


def covariates(options):
    wages = pd.read_csv(WAGES)
    for names in (["experience"], ["education", "experience"]):
        start = time.process_time()
        fit = mrf.fit_density(wages["wage"], covariates=wages[names], random_seed=options.seed)
        thinning = fit.idata["posterior"].attrs["thinning"]
        print(f"{names}: {time.process_time() - start:.1f} s, thinning {thinning}", flush=True)


def held_out(options):
    wages, rng = pd.read_csv(WAGES), np.random.default_rng(options.seed)
    years = wages["education"]
    fold = years.sample(frac=1, random_state=rng).groupby(years).cumcount().sort_index() % FOLDS
    is_small = years.groupby(years).transform("size") < SMALL
    short = {"chains": 1, "draws": 200, "tune": 200, "random_seed": rng}
    fit, scores = partial(mrf.fit_density, support=(0, None), **short), []
    for number in range(FOLDS):
        x, by, small = (column[fold != number] for column in (wages["wage"], years, is_small))
        fits = {
            "pooled": fit(x, by=by, pool=True),
            "separate": fit(x[small], by=by[small], pool=False),
            "common": dict.fromkeys(by, fit(x)),
            "covariate": fit(x, covariates=by).at(education=np.unique(by[small])),
        }
        for group, own in wages["wage"][is_small & (fold == number)].groupby(years):
            each = {name: _scores(found[group], own) for name, found in fits.items()}
            scores.append(pd.concat(each, axis=1))
    scores = pd.concat(scores)
    print(f"{len(scores):,} wages in groups under {SMALL}: the score, and what pooling gains")
    for (name, kind), score in scores.items():
        gain = scores["pooled", kind] - score
        print(f"  {name:10}{kind:9}{score.mean():8.4f}{gain.mean():8.4f} ± {gain.sem():.4f}")


def _scores(fit, x):
    """Score the density at each wage, and the probability of a stretch that no comb can exploit."""
    stretch = fit.sf(x - HEAP_SPACING) - fit.sf(x + HEAP_SPACING)
    return pd.DataFrame({"density": fit.logpdf(x), "interval": np.log(stretch)}, x.index)


def executor(options):
    from distributed import Client

    (groups,) = options.groups or (1000,)
    x, by = simulated(groups, options.seed)
    short = {"chains": 1, "draws": 100, "tune": 100, "random_seed": options.seed}
    fit = partial(mrf.fit_density, support=(0, None), **short)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Any free port.
    with Client(n_workers=options.workers, **local) as client:
        client.run(warnings.simplefilter, "ignore")
        client.run(fit, x[:100])

        def clocks():
            on_workers = sum(client.run(time.process_time).values())
            return np.array([time.perf_counter(), time.process_time(), on_workers])

        start = clocks()
        fits = fit(x, by=by, executor=client.get_executor())
        wall, here, there = clocks() - start
    print(
        f"{len(fits):,} groups of {x.size:,} values in all, {len(fits.failures)} failures: "
        f"{wall:.0f} s on {options.workers} workers; CPU {there:.0f} s there and {here:.0f} s here"
    )
    some = by < 5
    alone = fit(x[some], by=by[some], pool=False)
    print(
        "same draws as without an executor:",
        alone.draws.mean().equals(fits.select(alone).draws.mean()),
    )


if __name__ == "__main__":
    cases = {"speed": speed, "agreement": agreement, "scaling": scaling, "covariates": covariates}
    cases |= {"held-out": held_out, "executor": executor}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(cases))
    parser.add_argument("--seconds", type=float, default=15, help="CPU time to aim at for each run")
    parser.add_argument("--patience", type=float, default=120, help="CPU time to allow a warm-up")
    parser.add_argument("--groups", type=int, nargs="*")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The chains may not have converged")  # One short chain each.
    for case in options.cases or cases:
        cases[case](options)
