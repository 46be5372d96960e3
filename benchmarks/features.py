"""The time and memory of every feature, at a usual size and at ten times that.

`python -m benchmarks.features [case ...]` prints two tables. Each row runs in a new process.
"""

import argparse
import logging
import resource
import signal
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import pymc as pm

import pymc_mrf as mrf
from benchmarks.block_models import BLOCK_MODELS
from benchmarks.workloads import WORKLOADS

TICK = 0.02
FIT_COLUMNS = ["Fit", "Thinning", "Summary", "Plot", "LOO", "Draws", "Save", "Load"]
BLOCK_COLUMNS = ["Sample", "Prior draws", "Predictive", "Log likelihood"]


class Row:
    """Times calls, and how long Python goes without handling a signal, as Ctrl-C would wait."""

    def __init__(self):
        self.cells, self.deaf, self.heard = {}, 0.0, time.process_time()
        signal.signal(signal.SIGPROF, self.hear)
        signal.setitimer(signal.ITIMER_PROF, TICK, TICK)

    def hear(self, *_):
        now = time.process_time()
        self.deaf, self.heard = max(self.deaf, now - self.heard), now

    def time(self, name, call):
        start = time.process_time()
        result = call()
        seconds = time.process_time() - start
        self.cells[name] = f"{seconds:.{int(seconds < 10)}f}"
        return result

    def finish(self):
        signal.setitimer(signal.ITIMER_PROF, 0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
        return self.cells | {"Ctrl-C": f"{self.deaf:.1f}", "GB": f"{gigabytes:.1f}"}


def run_fit(name, size, seed):
    workload, row, rng = WORKLOADS[name], Row(), np.random.default_rng(seed)
    arguments = workload.simulate(rng, size)
    fit = row.time("Fit", lambda: workload.fit(arguments, random_seed=rng))
    thinning = fit.idata["posterior"].attrs.get("thinning", 1)
    failed = any("may not have converged" in note for note in fit.notes)
    row.cells["Thinning"] = f"{thinning}{', not converged' * failed}"
    with tempfile.TemporaryDirectory() as folder:
        row.time("Summary", lambda: (repr(fit), fit.summary()))
        row.time("Plot", lambda: fit.plot().savefig(Path(folder, "plot.png")))
        if hasattr(fit, "loo"):
            row.time("LOO", fit.loo)
        if hasattr(fit, "rvs"):
            row.time("Draws", lambda: fit.rvs(10_000))
        row.time("Save", lambda: fit.save(Path(folder, "fit.nc")))
        row.time("Load", lambda: mrf.load(Path(folder, "fit.nc")))
    return row.finish()


def run_blocks(name, size, seed):
    row, rng = Row(), np.random.default_rng(seed)
    options = {"random_seed": rng, "progressbar": False}

    def sample():
        BLOCK_MODELS[name][0](rng, size)
        return pm.sample(chains=4, cores=1, compute_convergence_checks=False, **options)

    with pm.Model():
        idata = row.time("Sample", sample)
        row.time("Prior draws", lambda: pm.sample_prior_predictive(random_seed=rng))
        row.time("Predictive", lambda: pm.sample_posterior_predictive(idata, **options))
        row.time("Log likelihood", lambda: pm.compute_log_likelihood(idata, progressbar=False))
    return row.finish()


def quietly(run, *arguments):
    matplotlib.use("Agg")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    return run(*arguments)


def print_table(run, sizes, columns, factors, seed):
    columns = [*columns, "Ctrl-C", "GB"]
    print(f"\n| Case | Size | {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) + 1)}")
    for name, usual in sizes.items():
        for size in (usual * factor for factor in factors):
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as process:
                cells = process.submit(quietly, run, name, size, seed).result()
            print(f"| {name} | {size:,} |", *(f"{cells.get(c, '')} |" for c in columns), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[[], *WORKLOADS, *BLOCK_MODELS])
    parser.add_argument("--factors", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for run, usual, columns in (
        (run_fit, {name: workload.usual for name, workload in WORKLOADS.items()}, FIT_COLUMNS),
        (run_blocks, {name: size for name, (_, size) in BLOCK_MODELS.items()}, BLOCK_COLUMNS),
    ):
        if sizes := {name: n for name, n in usual.items() if name in (given.cases or usual)}:
            print_table(run, sizes, columns, given.factors, given.seed)
