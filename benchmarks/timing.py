"""Effective draws per CPU second, for our step and for nutpie, measured the same way."""

import logging
import time
import warnings
from typing import NamedTuple

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from scipy.special import logsumexp

import pymc_mrf as mrf

CHAINS = 2
MAX_STORED = 2e8
logging.getLogger("pymc").setLevel(logging.ERROR)


class Run(NamedTuple):
    name: str
    ess: float
    seconds: float
    fixed: float
    """The CPU seconds of a call that makes next to no draws."""
    compiling: float
    r_hat: float
    divergences: int = 0

    @property
    def rate(self):
        return self.ess / self.seconds

    def __str__(self):
        return (
            f"  {self.name:36} {self.rate:10,.1f} /s  ESS {self.ess:9,.0f} in {self.seconds:5.1f} s"
            f"  fixed {self.fixed / self.seconds:4.0%}  compiling {self.compiling:4.1f} s"
            f"  R-hat {self.r_hat:.3f}  divergences {self.divergences}"
        )


def cpu_time(call):
    start = time.process_time()
    result = call()
    return result, time.process_time() - start


def diagnose(posterior):
    """Return the least bulk ESS among every log p and the precision, and that one's R-hat."""
    nu = posterior["nu"].values
    log_p = nu - logsumexp(nu, axis=-1, keepdims=True)
    if "precision" in posterior:
        log_p = np.dstack([log_p, posterior["precision"].values])
    series = xr.Dataset({"x": (("chain", "draw", "cell"), log_p)})
    ess = az.ess(series)["x"].values
    return ess.min(), float(az.rhat(series.isel(cell=ess.argmin()))["x"])


def _measure(name, sample, compiling, seconds, cells):
    """Run for about `seconds`, and at least so long that fixed costs are under a tenth."""
    _, first = cpu_time(lambda: sample(1, tune=1))
    _, fixed = cpu_time(lambda: sample(1, tune=1))
    draws, limit = 1000, MAX_STORED / CHAINS / cells
    trace, spent = cpu_time(lambda: sample(draws))
    while spent < max(0.7 * seconds, 10 * fixed) and draws < limit:
        draws = min(draws * np.clip(1.2 * max(seconds, 12 * fixed) / spent, 2, 100), limit)
        trace, spent = cpu_time(lambda draws=draws: sample(int(draws)))
    ess, r_hat = diagnose(trace.posterior)
    divergences = int(np.sum(trace.sample_stats.get("diverging", 0)))
    return Run(name, ess, spent, fixed, compiling + max(first - fixed, 0), r_hat, divergences)


def run_ours(model, seconds, name="pymc_mrf", **options):
    def sample(draws, **tune):
        step = mrf.SegmentRescaleMetropolis(model.free_RVs, model=model, **options)
        return pm.sample(
            draws, **tune, step=step, model=model, chains=CHAINS, cores=1, random_seed=1,
            quiet=True, compute_convergence_checks=False,
        )  # fmt: skip

    return _measure(name, sample, 0, seconds, model["nu"].type.shape[-1])


def run_nutpie(name, model, seconds, cells):
    """Yield a run with the default adaptation and one with the low-rank adaptation."""
    names = [v for v in ("nu", "precision") if v in model.named_vars]
    compiled, compiling = cpu_time(lambda: nutpie.compile_pymc_model(model, var_names=names))
    for adaptation in ("diag", "low_rank"):

        def sample(draws, adaptation=adaptation, **tune):
            with warnings.catch_warnings(action="ignore"):
                return nutpie.sample(
                    compiled, draws=draws, **{k: 10 for k in tune}, chains=CHAINS, cores=1, seed=1,
                    adaptation=adaptation, progress_bar=False, save_warmup=False,
                )  # fmt: skip

        yield _measure(f"nutpie, {name}, {adaptation}", sample, compiling, seconds, cells)
