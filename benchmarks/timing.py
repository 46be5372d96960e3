"""Effective draws per CPU second, for our step and for nutpie, measured the same way."""

import logging
import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import logsumexp

import pymc_mrf as mrf

MAX_STORED = 1e8
# From 100 cells on, the low-rank adaptation's default warm-up takes minutes and swamps its rate.
SHORT_WARM_UP = 200
logging.getLogger("pymc").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="arviz_base")


class Run(NamedTuple):
    name: str
    ess: float
    tail_ess: float
    seconds: float
    fixed: float
    """The CPU seconds of a call that makes next to no draws."""
    compiling: float
    divergences: int

    @property
    def rate(self):
        return self.ess / self.seconds

    def __str__(self):
        return (
            f"  {self.name:36} {self.rate:9,.1f} /s  tail {self.tail_ess / self.seconds:8,.1f} /s"
            f"  ESS {self.ess:8,.0f} in {self.seconds:4.1f} s"
            f"  fixed {self.fixed / self.seconds:3.0%}"
            f"  compiling {self.compiling:4.1f} s  divergences {self.divergences}"
        )


def cpu_time(call):
    start = time.process_time()
    result = call()
    return result, time.process_time() - start


def least_ess(posterior):
    """Return the least bulk ESS among every log p and the precision, and a tail ESS.

    The latter is the least among the 20 quantities whose bulk ESS is lowest.
    """
    nu = posterior["nu"].values
    series = nu - logsumexp(nu, axis=-1, keepdims=True)
    if "precision" in posterior:
        series = np.dstack([series, posterior["precision"].values])
    ess = partial(array_stats.ess, chain_axis=0, draw_axis=1)
    bulk = ess(series)
    return bulk.min(), ess(series[..., bulk.argsort()[:20]], method="tail", prob=0.05).min()


def _measure(name, sample, idle, seconds, cells, compiling=0):
    """Run one chain for about `seconds`, and so long that the time of `idle` is under a tenth."""
    _, first = cpu_time(idle)
    _, fixed = cpu_time(idle)
    draws, limit = 1000, MAX_STORED / cells
    trace, spent = cpu_time(lambda: sample(draws))
    while spent < max(0.7 * seconds, 10 * fixed) and draws < limit:
        draws = int(min(draws * np.clip(1.2 * max(seconds, 12 * fixed) / spent, 2, 100), limit))
        trace, spent = cpu_time(partial(sample, draws))
    return _run(name, trace, spent, fixed, compiling + max(first - fixed, 0))


def _run(name, trace, seconds, fixed, compiling):
    divergences = int(np.sum(trace.sample_stats.get("diverging", 0)))
    return Run(name, *least_ess(trace.posterior), seconds, fixed, compiling, divergences)


def run_ours(model, seconds, name="pymc_mrf", **options):
    def sample(draws, tune=None):
        step = mrf.SegmentRescaleMetropolis(model.free_RVs, model=model, **options)
        quietly = {"quiet": True, "compute_convergence_checks": False}
        return pm.sample(
            draws, tune=tune, step=step, model=model, chains=1, random_seed=1, **quietly
        )

    return _measure(name, sample, partial(sample, 1, 1), seconds, model["nu"].type.shape[-1])


def run_nutpie(name, model, seconds, cells):
    """Yield runs with the default adaptation and with the low-rank one.

    On a fine grid the latter's rate leaves its warm-up out, as if the run were endless.
    """
    names = [v for v in ("nu", "precision") if v in model.named_vars]
    compiled, compiling = cpu_time(lambda: nutpie.compile_pymc_model(model, var_names=names))

    def sample(adaptation, draws, tune=None):
        options = {"chains": 1, "seed": 1, "progress_bar": False, "save_warmup": False}
        return nutpie.sample(compiled, draws=draws, tune=tune, adaptation=adaptation, **options)

    for adaptation in ("diag", "low_rank"):
        label, run = f"nutpie, {name}, {adaptation}", partial(sample, adaptation)
        if adaptation == "diag" or cells < 100:
            yield _measure(label, run, partial(run, 1, 10), seconds, cells, compiling)
        else:
            _, warm_up = cpu_time(partial(run, 1, SHORT_WARM_UP))
            trace, spent = cpu_time(partial(run, 2_000_000 // cells, SHORT_WARM_UP))
            yield _run(f"{label}*", trace, max(spent - warm_up, spent / 20), 0, compiling)
