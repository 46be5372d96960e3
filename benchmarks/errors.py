"""Regression with unknown errors: `python -m benchmarks.errors [case ...]`."""

import argparse
import time
from functools import partial

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import log_softmax

import pymc_mrf as mrf
from benchmarks.calibration.harness import run_chain
from benchmarks.errors_peers import peers
from benchmarks.timing import run_ours, run_peers
from pymc_mrf.fit.diagnostics import worst_rhat_and_ess

SLOPES = np.array([1, -2, 0.5])
ERRORS = {
    "normal": stats.norm(),
    "log-normal": stats.lognorm(0.8),
    "exponential": stats.expon(),
}
NAMES = ("nu", "nu_precision", "intercept", "slope", "sigma")


def simulate(errors, n, rng):
    x, law = rng.standard_normal((n, SLOPES.size)), ERRORS[errors]
    return x, 1 + x @ SLOPES + 2 * (law.rvs(n, random_state=rng) - law.mean()) / law.std()


def regression(x, y, **options):
    x, y = pm.Data("x", x), pm.Data("values", y)
    loc = pm.Normal("intercept", 0, 10) + x @ pm.Normal("slope", 0, 10, shape=SLOPES.size)
    nu, sigma = mrf.StandardField("nu", **options), pm.HalfNormal("sigma", 5)
    mrf.FieldDistribution("y", nu, loc=loc, scale=sigma, observed=y)


def series(posterior):
    logs = [np.log(posterior[name].values) for name in ("nu_precision", "sigma")]
    plain = [posterior[name].values for name in ("intercept", "slope")]
    return np.dstack([log_softmax(posterior["nu"].values, axis=-1), *logs, *plain])


def speed(errors, options):
    x, y = simulate(errors, 2000, np.random.default_rng(options.seed))
    with pm.Model() as model:
        regression(x, y)
    print(f"{errors} errors, n = 2000, seed {options.seed}")
    ours = run_ours(model, options.seconds, seed=options.seed, series=series)
    print(ours, flush=True)
    forms = {"as written": partial(regression, x, y)} if options.all_forms else {}
    forms |= peers(model, x, y, ours.summary.means)
    runs = []
    for run in run_peers(forms, 48, options.seconds, options.patience, options.seed, series, NAMES):
        print(f"{run}  z {ours.summary.largest_z(run.summary):.1f}", flush=True)
        runs.append(run)
    best, after = max(run.rate for run in runs), max(run.rate_after_warm_up for run in runs)
    print(f"  {ours.rate / best:.1f} times the best peer")
    print(f"  {ours.rate / after:.1f} times if only we pay for warm-up")


def fits(errors, count, n, seed, **options):
    """Yield simulated data sets, each with its posterior's points."""
    rng = np.random.default_rng(seed)
    with pm.Model() as model:
        regression(*simulate(errors, n, rng), **options)
        step = mrf.SegmentRescaleMetropolis(model.free_RVs)
    start = model.initial_point()
    for _ in range(count):
        x, y = simulate(errors, n, rng)
        pm.set_data({"x": x, "values": y}, model=model)
        yield x, y, run_chain(step, start, rng, 150, 300)


def slopes(options, n=200):
    """Compare posterior means with least squares, the normal-error estimate under a wide prior."""
    for errors, count in (("normal", 200), ("log-normal", 80)):
        squares = []
        for x, y, points in fits(errors, count, n, options.seed):
            ours = np.mean([point["slope"] for point in points], axis=0)
            least = np.linalg.lstsq(np.column_stack([np.ones(n), x]), y)[0][1:]
            squares.append([np.sum((estimate - SLOPES) ** 2) for estimate in (ours, least)])
        ours, least = np.transpose(squares)
        ratio = ours.mean() / least.mean()
        error = stats.sem(ours - ratio * least) / least.mean()
        print(f"{errors:12} {ratio:.3f} +- {error:.3f} in {len(squares)} data sets", flush=True)


def concave(options, count=40):
    """Exponential errors lie on the edge of log-concavity, where it could shrink `scale`."""
    found = fits("exponential", count, 500, options.seed, constraints=mrf.LogConcave())
    ratios = np.exp([[point["sigma_log__"] for point in points] for *_, points in found]) / 2
    means, (low, high) = ratios.mean(axis=1), np.quantile(ratios, [0.05, 0.95], axis=1)
    print(f"scale over the truth {means.mean():.3f} +- {stats.sem(means):.3f}")
    print(f"{np.sum((low < 1) & (high > 1))} of {count} 90% intervals cover it")


def concave_time(options, count=4, n=100):
    """With few values, a sharp edge has rival knots."""
    rng, quiet = np.random.default_rng(options.seed), {"progressbar": False, "quiet": True}
    for _ in range(count):
        start = time.process_time()
        with pm.Model() as model:
            regression(*simulate("exponential", n, rng), constraints=mrf.LogConcave())
            step = mrf.SegmentRescaleMetropolis(model.free_RVs)
            idata = pm.sample(step=step, chains=4, cores=1, random_seed=options.seed, **quiet)
        seconds, sweeps = time.process_time() - start, idata.sample_stats["mrf_sweeps"][:, -1]
        rhat, ess = worst_rhat_and_ess(series(idata.posterior))
        print(
            f"{seconds:.0f} s, sweeps {sweeps.values}, R-hat {rhat:.3f}, ESS {ess:.0f}", flush=True
        )


CASES = {
    "speed-normal": partial(speed, "normal"),
    "speed-skewed": partial(speed, "log-normal"),
    "slopes": slopes,
    "concave": concave,
    "concave-time": concave_time,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=4, help="CPU time to aim at for each run")
    parser.add_argument("--patience", type=float, default=60, help="CPU time to allow a warm-up")
    parser.add_argument("--all-forms", action="store_true", help="give nutpie our own model too")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for case in options.cases or CASES:
        CASES[case](options)
