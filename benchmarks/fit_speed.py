"""The time of `fit_density`. `python -m benchmarks.fit_speed [case ...]`"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.core import event
from scipy.special import ndtri

import pymc_mrf as mrf
from benchmarks.densities import TUNED_ON
from benchmarks.problems import curvature_field, multinomial
from benchmarks.timing import cpu_time, run_peers, summarise
from pymc_mrf.field.distribution import layout_of, parameters_of
from pymc_mrf.fit.reading import Data

LEVELS = np.linspace(0.001, 0.999, 999)
NEW_PROCESS = """
import time
import pymc as pm
imported = time.process_time()
{}
print(imported, time.process_time() - imported)
"""
IMPORT = "import pymc_mrf"
FIT = "import numpy, pymc_mrf; pymc_mrf.fit_density(numpy.random.default_rng().normal(size=1000))"
LEAST_SAMPLE = """
with pm.Model():
    pm.Normal("x")
    pm.sample(1, tune=1, chains=1, step=pm.Slice(), quiet=True, compute_convergence_checks=False)
"""
NUTPIE = """
import pickle, nutpie
compiled = nutpie.compile_pymc_model(pickle.load(open({!r}, "rb")))
nutpie.sample(compiled, chains=4, cores=1, progress_bar=False)
"""


def like_model(fit, x):
    """Like the default model, with its curvature terms non-centred given their local precisions.

    The other penalties stay as potentials, and the infinite cells are left out.
    """
    layout, values = layout_of(fit.model["nu"]), parameters_of(fit.model["nu"].owner.inputs)
    size = len(fit.cells) - 2
    stiffness = {
        name: float(getattr(values, name).eval()[size // 2])
        * layout.terms[name].rows[0, size // 2] ** 2
        for name in ("curvature", "third")
    }
    hyperprior = [value.eval() for value in fit.model["precision"].owner.inputs[2:]]
    precision = pm.LogNormal("precision", *hyperprior) * pm.Gamma("local", 0.5, 0.5, shape=size - 3)
    third = pm.Normal("z", shape=size - 3) / pt.sqrt(precision * stiffness["third"])
    path = pt.concatenate([np.zeros(3), third.cumsum().cumsum().cumsum()])
    basis = np.vander(np.linspace(-1, 1, size), 3)
    path -= basis @ (np.linalg.pinv(basis) @ path)
    path += basis[:, :2] @ pm.Normal("trend", 0, 10, shape=2)
    pm.Potential("q", -pt.sum(precision * stiffness["curvature"] * pt.diff(path, 2)[1:] ** 2) / 2)
    nu = pm.Deterministic("nu", path + values.centre.eval()[1:-1])
    pm.Potential("y", multinomial(nu, fit.cells.count(x)[1:-1]))


def simpler_model(fit, x):
    """Gaussian curvature with a learned precision, on the same cells."""
    nu = curvature_field(len(fit.cells) - 2, 1e3, pm.LogNormal("precision", 0, 3), 0)
    pm.Potential("y", multinomial(nu, fit.cells.count(x)[1:-1]))


def beside_nutpie(rng):
    """Compare with one chain of nutpie: its warm-up, then draws until it has our ESS."""
    x = TUNED_ON["MW8 skewed bimodal"].sample(1000, rng)
    with event.install_recorder("numba:compile") as compilations:
        calls = [cpu_time(partial(mrf.fit_density, x, random_seed=rng)) for _ in range(5)]
    fits, times = zip(*calls, strict=True)
    seconds, ess = np.median(times), np.median([summarise(f.idata.posterior).ess for f in fits])
    print(f"Repeat calls: {np.round(times, 2)} s, {len(compilations.buffer)} compilations")
    print(f"  median {seconds:.2f} s, ESS {ess:.0f}")
    peers = {build.__name__: partial(build, fits[0], x) for build in (like_model, simpler_model)}
    for run in run_peers(peers, len(fits[0].cells), seconds=4, patience=30):
        ratio = (run.warm_up + ess / run.rate_after_warm_up) / seconds
        print(f"{run}\n    takes {ratio:.1f} times as long to the same ESS", flush=True)


def in_new_process(code, **variables):
    """Return the CPU seconds of `import pymc`, and of the code. Python keeps its bytecode."""
    variables |= {"PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", NEW_PROCESS.format(code)]
    printed = subprocess.check_output(command, env=os.environ | variables)
    return np.array(printed.split()[-2:], float)


def start_up(rng):
    calls = {"import": IMPORT, "import and fit": FIT, "one draw of one normal": LEAST_SAMPLE}
    for name, code in calls.items():
        imported, spent = np.median([in_new_process(code) for _ in range(5)], axis=0)
        print(f"{name}: {spent:.2f} s, {spent / imported:.2f} of import pymc's {imported:.2f} s")


def first_ever(rng):
    """Time four chains of 1,000 draws, with empty caches."""
    x = rng.normal(size=1000)
    fit, calls = mrf.fit_density(x, random_seed=rng), {"fit_density": FIT}
    with tempfile.TemporaryDirectory() as folder:
        for build in (like_model, simpler_model):
            with pm.Model() as model:
                build(fit, x)
            (path := Path(folder, f"{build.__name__}.pickle")).write_bytes(cloudpickle.dumps(model))
            calls[f"nutpie, {build.__name__}"] = NUTPIE.format(str(path))
        for number, (name, code) in enumerate(calls.items()):
            cache = f"{folder}/{number}"
            empty = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            print(f"{name}: {in_new_process(code, **empty)[1]:.1f} s", flush=True)


def sizes(rng):
    for power in (3, 5, 7, 8):
        x = rng.normal(size=10**power)
        binning = cpu_time(partial(Data(x, *[None] * 11).read, (-np.inf, np.inf), np.zeros(0)))[1]
        for cells in (None, 100):
            calls = [cpu_time(partial(mrf.fit_density, x, cells=cells)) for _ in range(3)]
            size, seconds = len(calls[0][0].cells), np.median([spent for _, spent in calls])
            print(f"n = 1e{power}, {size} cells: {seconds:.2f} s, of which binning {binning:.2f}")


def billion(rng):
    """Fit 8 GB of values that lie on a local Dask cluster."""
    import dask.array as da
    from distributed import Client, wait

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        x = da.random.default_rng(0).normal(size=10**9, chunks=10**7).persist()
        wait(x)
        start, before = time.perf_counter(), sum(client.run(time.process_time).values())
        fit, here = cpu_time(partial(mrf.fit_density, x, random_seed=rng))
        wall, there = time.perf_counter() - start, sum(client.run(time.process_time).values())
    print(f"{wall:.0f} s; CPU {there - before:.0f} s in the workers and {here:.0f} s here")
    print(f"Largest error of the cdf: {np.abs(fit.cdf(ndtri(LEVELS)) - LEVELS).max():.1e}")


CASES = {f.__name__: f for f in (sizes, start_up, beside_nutpie, first_ever, billion)}

if __name__ == "__main__":
    mrf.fit_density(np.random.default_rng(0).normal(size=500))
    for case in sys.argv[1:] or CASES:
        CASES[case](np.random.default_rng(0))
