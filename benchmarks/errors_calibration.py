"""Simulation-based calibration (Talts et al. 2018) of two models with a `FieldDistribution`."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from scipy import linalg, stats
from scipy.special import log_softmax, softmax

import pymc_mrf as mrf
from benchmarks.errors_peers import gaussian_prior
from pymc_mrf.field.continuous.prior import CELLS, PIN_SD

TUNE, KEPT, THIN, BINS = 150, 19, 8, 5
PROBED = [0, 12, 21, 30]


def run(step, start, rng, tune, draws):
    """Return the points of a new chain. `pm.sample` would compile its start for each data set."""
    step.setup_chain(rng, tune, 0)
    points = [start]
    for i in range(tune + draws):
        if i == tune:
            step.stop_tuning()
        points.append(step.step(points[-1])[0])
    return points[-draws:]


def prior_fields(model, count, rng, batch=50_000):
    """Return exact draws of log precision and field given the pseudo-observations, by rejection."""
    rough, jumps, centre = gaussian_prior(model["nu"])
    scaled, basis = linalg.eigh(rough, rough + jumps + 1)
    means = [model[f"nu_{name}"].owner.inputs[2] for name in ("location", "spread")]
    values, kept = np.array([mean.owner.inputs[1].data for mean in means]), []
    while len(kept) < count:
        log_precision = rng.normal(0, 2, batch)
        spread = np.exp(-np.outer(log_precision, scaled > 0.5) / 2)
        fields = centre + rng.normal(0, spread) @ basis.T
        misses = softmax(fields, axis=1) @ values.T / PIN_SD
        keep = np.sum(misses**2, axis=1) / 2 < rng.standard_exponential(batch)
        kept += zip(log_precision[keep], fields[keep], strict=True)
    return kept[:count]


@cache
def standard_functions():
    """Return the standardised log density and quantiles as functions of a field and a vector."""
    nu, values = pt.vector(shape=(len(CELLS),)), pt.vector()
    dist = mrf.FieldDistribution.dist(nu, CELLS)
    return [
        pytensor.function([nu, values], f(dist, values), mode=Mode("py", "merge"))
        for f in (pm.logp, pm.icdf)
    ]


def calibrate(title, model, simulate, options):
    """`simulate(field, rng)` returns true values, the data, and the test quantities of a point."""
    step, start = mrf.SegmentRescaleMetropolis(model.free_RVs, model=model), model.initial_point()
    rng, ranks = np.random.default_rng(options.seed), []
    for log_precision, field in prior_fields(model, options.replicates, rng):
        truth, values, quantities = simulate(field, rng)
        truth |= {"nu_precision_log__": log_precision, "nu_pinned__": field}
        pm.set_data({"values": values}, model=model)
        rows = []
        for point in [truth, *run(step, start, rng, TUNE, KEPT * THIN)[THIN - 1 :: THIN]]:
            log_p = log_softmax(point["nu_pinned__"])
            own = {name: point[name] for name in point if np.ndim(point[name]) == 0}
            rows.append(own | {f"log p[{i}]": log_p[i] for i in PROBED} | quantities(point))
        ranks.append({name: sum(row[name] < rows[0][name] for row in rows) for name in rows[0]})
    print(f"{title}: ranks of the truth in {len(ranks)} simulations, in {BINS} bins")
    for name in ranks[0]:
        counts = np.bincount([rank[name] * BINS // (KEPT + 1) for rank in ranks], minlength=BINS)
        print(f"  {name:20} {counts}  p = {stats.chisquare(counts).pvalue:.3f}", flush=True)


def _line(rng):
    intercept, slope, log_sigma = rng.normal(0, [1, 1, 0.3])
    return {"intercept": intercept, "slope": slope, "sigma_log__": log_sigma}


def _log_density(point, residuals):
    standard = standard_functions()[0](
        point["nu_pinned__"], residuals / np.exp(point["sigma_log__"])
    )
    return np.sum(standard - point["sigma_log__"])


def _errors(field, truth, count, rng):
    return np.exp(truth["sigma_log__"]) * standard_functions()[1](field, rng.random(count))


def regression(options, n=100):
    x = np.linspace(-1, 2, n)
    with pm.Model() as model:
        loc, sigma = pm.Normal("intercept") + pm.Normal("slope") * x, pm.LogNormal("sigma", 0, 0.3)
        values = pm.Data("values", x)
        mrf.FieldDistribution("y", mrf.StandardField("nu"), loc=loc, scale=sigma, observed=values)

    def simulate(field, rng):
        truth = _line(rng)
        y = truth["intercept"] + truth["slope"] * x + _errors(field, truth, n, rng)

        def quantities(point):
            residuals = y - point["intercept"] - point["slope"] * x
            return {"log likelihood": _log_density(point, residuals)}

        return truth, y, quantities

    calibrate("Regression", model, simulate, options)


def intercepts(options, groups=20, size=5):
    group, x = np.arange(groups * size) % groups, np.linspace(-1, 2, groups * size)
    with pm.Model() as model:
        loc, sigma = pm.Normal("intercept"), pm.LogNormal("sigma", 0, 0.3)
        nu, noise = mrf.StandardField("nu"), pm.LogNormal("noise", -0.5, 0.3)
        effect = mrf.FieldDistribution("effect", nu, loc=loc, scale=sigma, shape=groups)
        pm.Normal("y", effect[group] + pm.Normal("slope") * x, noise, observed=pm.Data("values", x))

    def simulate(field, rng):
        truth = _line(rng) | {"noise_log__": rng.normal(-0.5, 0.3)}
        truth["effect"] = truth["intercept"] + _errors(field, truth, groups, rng)

        def law(point):
            return point["effect"][group] + point["slope"] * x, np.exp(point["noise_log__"])

        y = rng.normal(*law(truth))

        def quantities(point):
            return {
                "first effect": point["effect"][0],
                "largest effect": point["effect"].max(),
                "effects' log density": _log_density(point, point["effect"] - point["intercept"]),
                "log likelihood": stats.norm.logpdf(y, *law(point)).sum(),
            }

        return truth, y, quantities

    calibrate("Random intercepts", model, simulate, options)
