"""Speed and published results of the mixtures: `python -m benchmarks.mixtures [case ...]`.

The cases `enzyme`, `stamps` and `cholesterol` read their data from the folder in PYMC_MRF_DATA.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import expit

import pymc_mrf as mrf
from benchmarks import timing
from examples import measurement_error as study
from examples.galaxies import velocities

POINTS = np.array([10, 16, 19, 20, 21, 22, 23, 24, 26, 33.0])
STICKS = 30
PUBLISHED_K = {
    "Richardson and Green": [0.061, 0.128, 0.182, 0.199, 0.160, 0.109, 0.071, 0.040, 0.023, 0.013],
    "Nmix": [0.061, 0.136, 0.188, 0.195, 0.158, 0.108, 0.067, 0.039, 0.022, 0.012],
}
QUIET = {"quiet": True, "compute_convergence_checks": False, "chains": 1, "random_seed": 1}


def read(name):
    return pd.read_csv(Path(os.environ["PYMC_MRF_DATA"]) / f"{name}.csv")


def mixture_model(block, x):
    with pm.Model() as model:
        mrf.MixtureValues("x", block("", x), observed=x)
    return model


def density(posterior):
    weights, means, sigmas = (posterior[name].values for name in ("weights", "means", "sigmas"))
    return np.dstack([np.sum(weights * stats.norm.pdf(x, means, sigmas), -1) for x in POINTS])


def stick_breaking(x, mean_prior=None, precision_shape=2, precision_rate=None):
    """The prior of `DirichletProcessMixture`, with the last of 30 sticks set to one.

    Nothing is centred, and each stick is a function of a normal variable, which suits NUTS best.
    """
    breaks = pm.Normal("breaks", shape=STICKS - 1)
    sticks = -pt.log(pt.erfc(breaks / np.sqrt(2)) / 2) / pm.Gamma("concentration", 2, 2)
    left = pt.exp(-pt.concatenate([[0], pt.cumsum(sticks)]))
    weights = pm.Deterministic("weights", left * pt.concatenate([-pt.expm1(-sticks), [1]]))
    means = pm.Normal("means", *mean_prior or ((x.min() + x.max()) / 2, np.ptp(x)), shape=STICKS)
    rate = precision_rate or pm.Gamma("rate", 0.2, 10 / np.ptp(x) ** 2)
    inverse = pt.sqrt(pm.Gamma("precision", precision_shape, 1, shape=STICKS) / rate)
    pm.Deterministic("sigmas", 1 / inverse)
    density = pt.exp(-0.5 * ((x[:, None] - means) * inverse) ** 2) @ (weights * inverse)
    pm.Potential("x", pt.log(density).sum())


def _side_by_side(x, name, seconds, **prior):
    """Print the rates of the density under one prior, and return nutpie's."""
    process = partial(mrf.DirichletProcessMixture, max_components=STICKS, **prior)
    ours = timing.run_ours(
        mixture_model(process, x), 4, name, series=density, step=mrf.MixtureJumps
    )
    build, names = partial(stick_breaking, x, **prior), ("weights", "means", "sigmas")
    peer = timing.Peer("30 sticks", build, 1000, series=density, names=names).run(
        "diag", seconds, 60
    )
    print(f"{ours}\n{peer}  z {ours.summary.largest_z(peer.summary):.1f}")
    print(f"  density: {ours.rate / peer.rate:.0f} times nutpie\n", flush=True)
    return peer.rate


def speed():
    """Effective draws per CPU second on the galaxies, through `pm.sample`."""
    x = velocities().to_numpy()
    scaled = {"mean_prior": (x.mean(), x.std())}
    rate = _side_by_side(x, "fixed scales", 20, **scaled, precision_rate=x.var() / 4)
    _side_by_side(x, "wide components", 4, **scaled, precision_shape=1, precision_rate=x.var())
    _side_by_side(x, "default priors", 8)
    finite = mixture_model(mrf.NormalMixturePrior, x)
    k = timing.run_ours(finite, 4, "k", series=lambda p: p["k"].values, step=mrf.MixtureJumps)
    print(f"{k}\n  k: {k.rate / rate:.0f} times nutpie's density under fixed scales")


def scaling():
    """The time of a sweep, on distinct values from three groups, with no binning."""
    rng = np.random.default_rng(1)
    for block in (mrf.NormalMixturePrior, mrf.DirichletProcessMixture):
        for size in (100, 1000, 10_000, 100_000):
            x = rng.normal(np.resize([0, 6, 12], size))
            model, sweeps = mixture_model(block, x), 3_000_000 // (size + 100)
            step = mrf.MixtureJumps(model=model, sweeps=sweeps)
            point = model.initial_point() | {
                "means": np.resize([0.0, 6, 12], model["means"].type.shape)
            }
            point |= {"sigmas": np.ones_like(point["means"])} | (
                {"k": np.array(3)} if "k" in point else {}
            )
            point, _ = step.step(point)
            spent = timing.cpu_time(partial(step.step, point))[1] / sweeps
            print(
                f"{block.__name__:24} n = {size:7,}  {1e6 * spent:7.1f} us a sweep"
                f"  {1e9 * spent / size:4.0f} ns a value"
            )


def galaxy():
    """The posterior of k beside the published ones."""
    found = mrf.fit_mixture(velocities(), draws=50_000, random_seed=1).k_probabilities()
    table = pd.DataFrame({"pymc_mrf": found.loc[3:12], **PUBLISHED_K})
    print(table.T.round(3).to_string())
    print(
        "Largest difference:", table.sub(table["pymc_mrf"], axis=0).abs().max().round(4).to_dict()
    )


def _narrowest(posterior, step):
    """Report how close the components come to shrinking onto values that are `step` apart."""
    sigmas = posterior["sigmas"].where(posterior["weights"] > 0).min("component") / step
    print(f"The narrowest sigma, in steps of {step}: median {float(sigmas.median()):.2f},", end=" ")
    print(
        f"least {float(sigmas.min()):.2f}; the least rate is {float(posterior['rate'].min()):.2g}"
    )
    k = posterior["k"].to_series().value_counts(normalize=True).sort_index()
    print("p(k):", k[k > 0.01].round(3).to_dict())


def enzyme():
    """Ten million sweeps on data with ties."""
    with mixture_model(mrf.NormalMixturePrior, read("enzyme")["activity"]):
        idata = pm.sample(100_000, tune=100, step=mrf.MixtureJumps(sweeps=100), **QUIET)
    print(f"{100 * idata['posterior'].sizes['draw']:,} sweeps")
    _narrowest(idata["posterior"], 0.001)


def stamps():
    """The default fit of 485 values, of which only 62 differ."""
    fit = mrf.fit_mixture(read("stamps")["thickness_mm"], random_seed=1)
    print(fit)
    _narrowest(fit.idata["posterior"], 0.001)


def _posterior(*data, **options):
    with warnings.catch_warnings():
        # One short chain gives a mean to a fraction of its spread between replications.
        warnings.filterwarnings("ignore", "The chains may not")
        fit = mrf.fit_measurement_error(*data, draws=300, tune=100, chains=1, **options)
    return fit.idata["posterior"]


def _logistic_slope(y, x):
    """Return the slope of greatest likelihood, and its standard error."""
    design, coefficients = np.column_stack([np.ones(len(x)), x]), np.zeros(2)
    for _ in range(20):
        risk = expit(design @ coefficients)
        covariance = np.linalg.inv(design.T * (risk * (1 - risk)) @ design)
        coefficients += covariance @ design.T @ (y - risk)
    return coefficients[1], np.sqrt(covariance[1, 1])


def simulation():
    """The slides' table: 50 replications under each prior."""
    rng, rows = np.random.default_rng(1), []
    for _ in range(50):
        y, u, true, x = study.simulate(rng)
        for prior in ("mixture", "normal"):
            draws = _posterior(y, u, true, prior=prior, calibrate=False, random_seed=rng)
            names = ("error_precision", "intercept", "slope")
            row = {name: float(draws[name].mean()) for name in names}
            row |= {f"sd of {name}": float(draws[name].std()) for name in names}
            rows.append({"prior": prior, **row})
        for name, values in ("every x known", x), ("surrogate as x", u):
            slope, error = _logistic_slope(y, values)
            rows.append({"prior": name, "slope": slope, "sd of slope": error})
    table = pd.DataFrame(rows)
    table["squared error"] = (table["slope"] - study.SLOPE) ** 2
    print(table.groupby("prior").agg(["mean", "sem"]).T.round(3).to_string())


def cholesterol():
    """The slides' analysis, on 20 random validation groups of 32 cases and 40 controls."""
    data, rng, rows = read("cholesterol_chd"), np.random.default_rng(1), []
    y, x, u = data["CHD"].to_numpy(), data["LDL"].to_numpy() / 100, data["TC"].to_numpy() / 100
    for _ in range(20):
        picks = [rng.choice(np.flatnonzero(y == case), n, False) for case, n in ((1, 32), (0, 40))]
        chosen = np.isin(np.arange(y.size), np.concatenate(picks))
        true = np.where(chosen, x, np.nan)
        slope = _posterior(y, u, true, error="lognormal", random_seed=rng)["slope"].values
        rows.append([slope.mean(), slope.std(), *_logistic_slope(y[chosen], x[chosen])])
    print(
        "On LDL {:.2f} ({:.2f}), on TC {:.2f} ({:.2f})".format(
            *_logistic_slope(y, x), *_logistic_slope(y, u)
        )
    )
    columns = ["mixture slope", "its sd", "validation group's slope", "its standard error"]
    print(
        pd.DataFrame(rows, columns=columns).agg(["mean", "std", "min", "max"]).round(2).to_string()
    )


CASES = (speed, scaling, galaxy, enzyme, stamps, simulation, cholesterol)

if __name__ == "__main__":
    by_name = {case.__name__: case for case in CASES}
    for name in sys.argv[1:] or ["speed", "scaling"]:
        print(f"\n{by_name[name].__doc__}")
        print(f"({timing.cpu_time(by_name[name])[1]:.0f} CPU seconds)", flush=True)
