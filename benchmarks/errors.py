"""Regression with unknown errors: `python -m benchmarks.errors [case ...]`."""

import argparse
from functools import partial

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import log_softmax

import pymc_mrf as mrf
from benchmarks import errors_calibration
from benchmarks.errors_peers import peers
from benchmarks.timing import run_ours, run_peers

SLOPES = np.array([1, -2, 0.5])
ERRORS = {
    "normal": stats.norm(),
    "log-normal": stats.lognorm(0.8),
}
NAMES = ("nu", "nu_precision", "intercept", "slope", "sigma")


def simulate(errors, n, rng):
    x, law = rng.standard_normal((n, SLOPES.size)), ERRORS[errors]
    return x, 1 + x @ SLOPES + 2 * (law.rvs(n, random_state=rng) - law.mean()) / law.std()


def regression(x, y):
    x, y = pm.Data("x", x), pm.Data("values", y)
    loc = pm.Normal("intercept", 0, 10) + x @ pm.Normal("slope", 0, 10, shape=SLOPES.size)
    nu, sigma = mrf.StandardField("nu"), pm.HalfNormal("sigma", 5)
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


def slopes(options, n=200):
    """Compare posterior means with least squares, the normal-error estimate under a wide prior."""
    rng = np.random.default_rng(options.seed)
    with pm.Model() as model:
        regression(*simulate("normal", n, rng))
        step = mrf.SegmentRescaleMetropolis(model.free_RVs)
    start = model.initial_point()
    for errors, count in (("normal", 200), ("log-normal", 80)):
        squares = []
        for _ in range(count):
            x, y = simulate(errors, n, rng)
            pm.set_data({"x": x, "values": y}, model=model)
            ours = np.mean(
                [p["slope"] for p in errors_calibration.run(step, start, rng, 100, 200)], 0
            )
            least = np.linalg.lstsq(np.column_stack([np.ones(n), x]), y)[0][1:]
            squares.append([np.sum((estimate - SLOPES) ** 2) for estimate in (ours, least)])
        ours, least = np.transpose(squares)
        ratio = ours.mean() / least.mean()
        error = stats.sem(ours - ratio * least) / least.mean()
        print(f"{errors:12} {ratio:.3f} +- {error:.3f} in {len(squares)} data sets", flush=True)


CASES = {
    "speed-normal": partial(speed, "normal"),
    "speed-skewed": partial(speed, "log-normal"),
    "slopes": slopes,
    "calibrate-regression": errors_calibration.regression,
    "calibrate-intercepts": errors_calibration.intercepts,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=4, help="CPU time to aim at for each run")
    parser.add_argument("--patience", type=float, default=60, help="CPU time to allow a warm-up")
    parser.add_argument("--all-forms", action="store_true", help="give nutpie our own model too")
    parser.add_argument("--replicates", type=int, default=100, help="for calibration")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for case in options.cases or CASES:
        CASES[case](options)
