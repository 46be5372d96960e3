"""Hazards and regressions on 200 cells beside nutpie: `python -m benchmarks.curves [case ...]`.

The measure is the least bulk ESS among every cell, the precision, the coefficients and the noise,
per CPU second. `z` is the largest gap between the samplers' means, in Monte Carlo errors.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import pymc_mrf as mrf
from benchmarks.timing import Peer, run_ours
from pymc_mrf.field.anchors import TREND_SD

K = 200
NAMES = ("nu", "precision", "slope", "sigma")
CELLS = mrf.Partition(np.linspace(0, 1, K + 1))
CURVATURE, LEVEL_SD, WIDTH = 0.05, 5.0, 1 / K
LUNG = Path(__file__).parents[1] / "examples" / "data" / "lung.csv"


def series(posterior):
    logs = [np.log(posterior[name].values) for name in ("precision", "sigma") if name in posterior]
    return np.dstack([posterior["nu"].values, posterior["slope"].values, *logs])


def our_field():
    precision = pm.LogNormal("precision", 0, 3)
    options = {"curvature": CURVATURE, "level": (0, LEVEL_SD), "per_unit": True}
    return mrf.MRFLogIntensity("nu", CELLS, precision=precision, **options)


def peer_field(form):
    """The same prior, as a level, a rise, and bends from which those two are taken out."""
    place, precision = CELLS.centres - 0.5, pm.LogNormal("precision", 0, 3)
    spread = pt.sqrt(WIDTH**3 / CURVATURE / precision)
    level, rise = pm.Normal("level", 0, LEVEL_SD), pm.Normal("rise", 0, TREND_SD)
    if form == "increments":
        path = pt.concatenate([[0, 0], pm.Normal("z", shape=K - 2).cumsum().cumsum()])
        bends = spread * (path - path.mean() - place * (place @ path) / (place @ place))
    else:
        # The prior's eigenvectors, smoothest first. The data decide the first few, so those are
        # centred.
        _, singular, vectors = np.linalg.svd(np.diff(np.eye(K), 2, axis=0), full_matrices=False)
        basis, scales = np.ascontiguousarray(vectors[::-1].T), spread / singular[::-1]
        amounts = scales[form:] * pm.Normal("z", shape=K - 2 - form)
        if form:
            amounts = pt.concatenate([pm.Normal("c", 0, scales[:form]), amounts])
        bends = basis @ amounts
    return pm.Deterministic("nu", level + rise * place + bends + np.log(WIDTH))


def hazard():
    lung = pd.read_csv(LUNG).dropna()
    time, died = (lung["time"] / lung["time"].max()).to_numpy(), lung["event"].to_numpy()
    design = lung[["age", "sex", "ph_ecog"]].to_numpy()
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    cell = CELLS.locate(time)
    unlived, deaths = (CELLS.edges[cell + 1] - time) / WIDTH, np.bincount(cell, died, K)

    def ours(nu):
        risk = design @ pm.Normal("slope", 0, 2.5, shape=3)
        mrf.CellHazard("y", nu, CELLS, event_observed=died, log_risk=risk, observed=time)

    def theirs(nu):
        slope, mass = pm.Normal("slope", 0, 2.5, shape=3), pt.exp(nu)
        lived = mass.cumsum()[cell] - unlived * mass[cell]
        pm.Potential("y", deaths @ nu + (died @ design) @ slope - pt.exp(design @ slope) @ lived)

    return ours, theirs, 0


def regression(family):
    """500 rows on a wave, with two covariates, of which one is correlated with x."""
    rng = np.random.default_rng(0)
    x = rng.random(500)
    design = np.column_stack([x - 0.5 + rng.normal(0, 0.3, 500), rng.choice([-0.5, 0.5], 500)])
    truth, index = np.sin(3 * np.pi * x) + design @ [0.5, -0.5], CELLS.locate(x)
    y = {
        "normal": rng.normal(truth, 0.5),
        "binomial": rng.binomial(1, 1 / (1 + np.exp(-truth))),
        "poisson": rng.poisson(np.exp(truth)),
    }[family]

    def predictor(nu):
        return nu[index] - np.log(WIDTH) + design @ pm.Normal("slope", 0, 2.5, shape=2)

    def ours(nu):
        if family == "normal":
            pm.Normal("y", predictor(nu), pm.HalfNormal("sigma"), observed=y)
        elif family == "binomial":
            pm.Bernoulli("y", logit_p=predictor(nu), observed=y)
        else:
            pm.Poisson("y", pt.exp(predictor(nu)), observed=y)

    def theirs(nu):
        eta = predictor(nu)
        if family == "normal":
            sigma = pm.HalfNormal("sigma")
            pm.Potential("y", -((y - eta) ** 2).sum() / 2 / sigma**2 - y.size * pt.log(sigma))
        else:
            pm.Potential(
                "y", (y * eta - (pt.softplus if family == "binomial" else pt.exp)(eta)).sum()
            )

    return ours, theirs, {"normal": 8, "binomial": 3, "poisson": 6}[family]


CASES = ("hazard", "normal", "binomial", "poisson")


def problem(case):
    """Return our model, the peers' likelihood, and how many eigenvectors to centre."""
    ours, theirs, centred = hazard() if case == "hazard" else regression(case)
    with pm.Model() as model:
        ours(our_field())
    return model, theirs, centred


def compare(case, seconds, seed, everything):
    model, likelihood, centred = problem(case)
    print(f"{case}, seed {seed}")
    ours, runs = run_ours(model, seconds, seed=seed, series=series), []
    print(ours, flush=True)
    forms = {f"{centred} eigenvectors centred": centred}
    for name, form in (forms | ({"increments": "increments"} if everything else {})).items():
        peer = Peer(name, lambda form=form: likelihood(peer_field(form)), K, seed, series, NAMES)
        for adaptation in ("diag", "low_rank") if everything else ("diag",):
            try:
                runs.append(peer.run(adaptation, seconds, patience=60))
                print(f"{runs[-1]}  z {ours.summary.largest_z(runs[-1].summary):.1f}", flush=True)
            except TimeoutError as error:
                print(error, flush=True)
    for measure, meaning in (
        ("rate", "the best peer"),
        ("rate_after_warm_up", "if only we pay for warm-up"),
        ("spread_rate", "in the ESS of standard deviations"),
    ):
        best = max(getattr(run, measure) for run in runs)
        print(f"  {getattr(ours, measure) / best:,.1f} times {meaning}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=3, help="CPU time to aim at for each run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--all-peers", action="store_true", help="add increments, and low rank")
    options = parser.parse_args()
    for case in options.cases or CASES:
        compare(case, options.seconds, options.seed, options.all_peers)
