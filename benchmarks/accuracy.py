"""`fit_density` beside kernel estimates: `python -m benchmarks.accuracy error|shapes|real`.

Fits use one short chain, which adds Monte Carlo error to our side only. `real` reads data sets
from the folder that PYMC_MRF_DATA names.
"""

import argparse
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import pymc_mrf as mrf
from benchmarks.densities import (
    BANDWIDTHS,
    HELD_OUT,
    TUNED_ON,
    KernelEstimate,
    Truth,
    squared_error,
)

DENSITIES = TUNED_ON | HELD_OUT
STAIRS = Truth([1 / 3] * 3, [stats.uniform(0, 1), stats.uniform(0, 2), stats.uniform(0, 4)])
SHAPES = {
    "normal": (Truth.of(stats.norm()), mrf.LogConcave()),
    "Laplace": (Truth.of(stats.laplace()), mrf.LogConcave()),
    "gamma(2)": (Truth.of(stats.gamma(2)), mrf.LogConcave()),
    "uniform": (Truth.of(stats.uniform()), mrf.LogConcave()),
    "exponential": (Truth.of(stats.expon()), mrf.Decreasing()),
    "half-normal": (Truth.of(stats.halfnorm()), mrf.Decreasing()),
    "stepped": (STAIRS, mrf.Decreasing()),
}
# File, column, lower bound, and the width of the interval on which a tied value is scored.
REAL = [
    ("faithful", "eruptions", 0, 0.25),
    ("faithful", "waiting", 0, 5),
    ("galaxy", "velocity", 0, 0.01),
    ("enzyme", "activity", 0, 0.01),
    ("acidity", "log_acidity", -np.inf, 0.01),
    ("stamps", "thickness_mm", 0, 0.005),
    ("buffalo_snowfall", "snowfall", 0, 1),
    ("suicide_spells", "days", 0, 7),
    ("reliability", "x", -np.inf, 2),
    ("cps1988_wages", "wage", 0, 200),
]
FOLDS = 10
# The errors of small samples vary more, so they get this many times the repeats.
SIZES = {10: 4, 30: 4, 200: 1, 2000: 1}


def fit(x, support, rng, **options):
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return mrf.fit_density(
            x, support=support, draws=400, tune=200, chains=1, random_seed=rng, **options
        )


def judge(result, truth):
    """Return the integrated squared error, and how much of the bulk the 90% band covers."""
    bulk = truth.bulk()
    lower, upper = np.quantile(result.draws.pdf(bulk), [0.05, 0.95], axis=(0, 1))
    return squared_error(result, truth), np.mean(
        (lower <= truth.pdf(bulk)) & (truth.pdf(bulk) <= upper)
    )


def generator(*case):
    return np.random.default_rng(crc32(repr(case).encode()))


def error_case(case):
    name, n, _ = case
    truth, rng = DENSITIES[name], generator(*case)
    x = truth.sample(n, rng)
    ours, covered = judge(fit(x, truth.support, rng), truth)
    peers = {
        peer: squared_error(KernelEstimate(peer, x, truth.support), truth) for peer in BANDWIDTHS
    }
    return {"density": name, "n": n, "ours": ours, "coverage": covered, **peers}


def error(run, repeats):
    cases = [
        (name, n, r)
        for n, times in SIZES.items()
        for name in DENSITIES
        for r in range(times * repeats)
    ]
    means = pd.DataFrame(run(error_case, cases)).groupby(["n", "density"], sort=False).mean()
    table = {}
    for n in means.index.unique("n"):
        rows = means.loc[n]
        best = np.log(rows[list(BANDWIDTHS)]).mean().idxmin()
        ratio = rows["ours"] / rows[best]
        groups = {"tuned on": list(TUNED_ON), "held out": list(HELD_OUT), "all": list(DENSITIES)}
        overall = {f"geometric mean, {k}": stats.gmean(ratio[v]) for k, v in groups.items()}
        table[f"{n} ({best})"] = {**ratio, **overall, "coverage": rows["coverage"].mean()}
    return pd.DataFrame(table)


def shape_case(case):
    name, n, _ = case
    (truth, constraint), rng = SHAPES[name], generator(*case)
    x = truth.sample(n, rng)
    free = judge(fit(x, truth.support, rng), truth)
    bound = judge(fit(x, truth.support, rng, constraints=[constraint]), truth)
    names = ["error without", "coverage without", "error with", "coverage with"]
    return {"density": name, "n": n, **dict(zip(names, free + bound, strict=True))}


def shapes(run, repeats):
    cases = [(name, n, r) for n in (200, 2000) for name in SHAPES for r in range(repeats)]
    means = pd.DataFrame(run(shape_case, cases)).groupby(["n", "density"], sort=False).mean()
    means.insert(0, "error ratio", means.pop("error with") / means.pop("error without"))
    return means


def real_case(case):
    (file, column, bound, width), fold = case
    x = pd.read_csv(Path(os.environ["PYMC_MRF_DATA"]) / f"{file}.csv")[column].to_numpy(float)
    x = generator(file).permutation(x)[:2000]
    held, support = np.arange(x.size) % FOLDS == fold, (bound, np.inf)
    lower, upper = np.maximum(x[held] - width / 2, bound), x[held] + width / 2
    draws = fit(x[~held], support, generator(file, fold)).draws
    masses = {"ours": draws.probability(lower, upper).mean(["chain", "draw"]).values}
    masses |= {
        p: KernelEstimate(p, x[~held], support).probability(lower, upper) for p in BANDWIDTHS
    }
    with np.errstate(divide="ignore"):
        return pd.DataFrame(
            {"data": f"{file}, {column}"} | {k: np.log(v) for k, v in masses.items()}
        )


def real(run, repeats):
    scores = pd.concat(run(real_case, [(data, fold) for data in REAL for fold in range(FOLDS)]))
    table = {}
    for name, rows in scores.groupby("data", sort=False):
        best = rows[list(BANDWIDTHS)].mean().idxmax()
        gain = rows["ours"] - rows[best]
        table[name] = {
            "best peer": best,
            "gain per value": gain.mean(),
            "standard error": gain.sem(),
        }
    return pd.DataFrame(table).T.infer_objects()


if __name__ == "__main__":
    studies = {"error": error, "shapes": shapes, "real": real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--repeats", type=int, default=20, help="samples for each density and size")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs) as pool:
        print(studies[options.study](pool.map, options.repeats).round(3).to_string())
