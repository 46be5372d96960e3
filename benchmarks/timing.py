"""Effective draws per CPU second, for our steps and for nutpie, measured the same way.

`series` maps a posterior to the quantities to judge, as an array (chain, draw, quantity).
"""

import logging
import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

import pymc_mrf as mrf

MAX_STORED = 5e7
FIELD_NAMES = ("nu", "precision")
# The low-rank default of 800 steps takes half a minute even on 200 cells.
SHORT_WARM_UP = 200
logging.getLogger("pymc").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="arviz_base")
threadpool_limits(1)  # Idle BLAS threads spin, which would count as CPU time.


class Summary(NamedTuple):
    ess: float
    """The least bulk ESS among the series."""
    spread_ess: float
    """The least ESS of their standard deviations, which antithetic draws do not flatter."""
    draws: int
    means: np.ndarray
    errors: np.ndarray

    def largest_z(self, other):
        return np.max(np.abs(self.means - other.means) / np.hypot(self.errors, other.errors))


def field_series(posterior):
    """Return every log p and the log precision."""
    series = log_softmax(posterior["nu"].values, axis=-1)
    if "precision" in posterior:
        series = np.dstack([series, np.log(posterior["precision"].values)])
    return series


def summarise(posterior, series=field_series):
    series = np.atleast_3d(series(posterior)).astype(float)
    ess = partial(array_stats.ess, chain_axis=0, draw_axis=1)
    bulk = ess(series)
    means, errors = series.mean((0, 1)), series.std((0, 1)) / np.sqrt(bulk)
    return Summary(bulk.min(), ess(series, method="sd").min(), series[..., 0].size, means, errors)


class Run(NamedTuple):
    name: str
    summary: Summary
    divergences: int
    seconds: float
    fixed: float
    """The CPU seconds of a call that makes next to no draws."""
    compiling: float
    warm_up: float = 0
    """The part of `seconds` before the first kept draw. Measured for nutpie only."""

    @property
    def rate(self):
        return self.summary.ess / self.seconds

    @property
    def rate_after_warm_up(self):
        return self.summary.ess / (self.seconds - self.warm_up)

    @property
    def spread_rate(self):
        return self.summary.spread_ess / self.seconds

    def __str__(self):
        line = (
            f"  {self.name:40} {self.rate:9,.1f} /s"
            f"  sd {self.spread_rate:8,.1f} /s"
            f"  ESS {self.summary.ess:7,.0f} of {self.summary.draws:7,} in {self.seconds:4.1f} s"
            f"  fixed {self.fixed / self.seconds:3.0%}  compiling {self.compiling:4.1f} s"
        )
        if self.warm_up:
            line += f"  warm-up {self.warm_up:.1f} s, then {self.rate_after_warm_up:,.1f} /s"
            line += f"  divergences {self.divergences}"
        return line


def cpu_time(call):
    start = time.process_time()
    result = call()
    return result, time.process_time() - start


def measure(name, sample, idle, seconds, cells, series=field_series):
    """Run one chain for about `seconds`, and so long that the time of `idle` is under a tenth.

    `sample(draws)` returns a DataTree whose draws hold `cells` numbers each.
    """
    _, first = cpu_time(idle)
    _, fixed = cpu_time(idle)
    draws, limit = 1000, MAX_STORED // cells
    trace, spent = cpu_time(partial(sample, draws))
    while spent < max(0.7 * seconds, 10 * fixed) and draws < limit:
        draws = int(min(draws * np.clip(1.2 * max(seconds, 12 * fixed) / spent, 2, 100), limit))
        trace, spent = cpu_time(partial(sample, draws))
    divergences = int(np.sum(trace.sample_stats.get("diverging", 0)))
    return Run(
        name, summarise(trace.posterior, series), divergences, spent, fixed, max(first - fixed, 0)
    )


def run_ours(model, seconds, name="pymc_mrf", seed=1, step=None, series=field_series, **options):
    """Time `pm.sample` with `step(model.free_RVs, model=model, **options)`."""
    make_step = step or mrf.SegmentRescaleMetropolis

    def sample(draws, tune=None):
        step = make_step(model.free_RVs, model=model, **options)
        quietly = {"quiet": True, "compute_convergence_checks": False}
        return pm.sample(
            draws, tune=tune, step=step, model=model, chains=1, random_seed=seed, **quietly
        )

    cells = sum(value.size for value in model.initial_point().values())
    return measure(name, sample, partial(sample, 1, 1), seconds, cells, series)


class Peer:
    """A model compiled for nutpie, which stores those of `names` that it has."""

    def __init__(self, name, build, cells, seed=1, series=field_series, names=FIELD_NAMES):
        self.name, self.cells, self.seed, self.series = name, cells, seed, series
        with pm.Model() as model:
            build()
        names = [v for v in names if v in model.named_vars]
        compile_model = partial(nutpie.compile_pymc_model, model, var_names=names)
        self.compiled, self.compiling = cpu_time(compile_model)

    def run(self, adaptation, seconds, patience):
        """Time a chain, or raise `TimeoutError` if its warm-up outlasts `patience` seconds.

        The chain is stopped once it has drawn for nine times its warm-up, but for no less than
        `seconds` and no more than twice that.
        """
        name = f"nutpie, {self.name}, {adaptation}"
        options = {"chains": 1, "seed": self.seed, "progress_bar": False, "save_warmup": False}
        sample = partial(nutpie.sample, self.compiled, adaptation=adaptation, **options)
        sample(draws=1, tune=10)  # The first call is slower.
        _, fixed = cpu_time(partial(sample, draws=1, tune=10))
        tune = SHORT_WARM_UP if adaptation == "low_rank" and self.cells >= 1000 else None
        name += f", tune {tune}" if tune else ""
        draws = int(MAX_STORED / self.cells)
        start, warm_up, kept = time.process_time(), 0, 0

        def watch(chains):
            nonlocal warm_up, kept
            if not kept:
                warm_up = time.process_time() - start
            kept = max(chains[0].finished_draws - (chains[0].total_draws - draws), 0)

        watching = {"blocking": False, "progress_callback": watch, "progress_rate": 20}
        chain = sample(draws=draws, tune=tune, **watching)
        while kept < draws:
            time.sleep(0.05)
            spent = time.process_time() - start
            if not kept and spent > patience:
                chain.cancel()
                raise TimeoutError(f"  {name:40} still warming up after {patience:.0f} s")
            if kept >= 10 and spent - warm_up > np.clip(9 * warm_up, seconds, 2 * seconds):
                break
        trace = chain.abort()
        spent, divergences = time.process_time() - start, int(trace.sample_stats["diverging"].sum())
        summary = summarise(trace.posterior, self.series)
        return Run(name, summary, divergences, spent, fixed, self.compiling, warm_up)


def run_peers(builders, cells, seconds, patience, seed=1, series=field_series, names=FIELD_NAMES):
    """Yield each model's run with the default adaptation, then with the low-rank one."""
    peers = [Peer(name, build, cells, seed, series, names) for name, build in builders.items()]
    for adaptation in ("diag", "low_rank"):
        for peer in peers:
            try:
                yield peer.run(adaptation, seconds, patience)
            except TimeoutError as error:
                print(error, flush=True)
