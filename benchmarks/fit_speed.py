"""The time of `fit_density`: beside nutpie, in a new process, and on many values."""

import subprocess
import sys
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.core import event

import pymc_mrf as mrf
from benchmarks.densities import TUNED_ON
from benchmarks.problems import curvature_field, multinomial
from benchmarks.timing import cpu_time, run_peers, summarise
from pymc_mrf.field.distribution import layout_of, parameters_of

NEW_PROCESS = """
import time
start = time.perf_counter()
import pymc
middle = time.perf_counter()
import numpy, pymc_mrf
pymc_mrf.fit_density(numpy.random.default_rng().normal(size=1000))
print(middle - start, time.perf_counter() - middle)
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
    precision = pm.LogNormal("precision", -1.5, 1.5) * pm.Gamma("local", 0.5, 0.5, shape=size - 3)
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


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    mrf.fit_density(rng.normal(size=500))
    for power in (3, 5, 7, 8):
        x = rng.normal(size=10**power)
        print(f"n = 1e{power}: {cpu_time(lambda x=x: mrf.fit_density(x))[1]:.2f} s")
    runs = [subprocess.check_output([sys.executable, "-c", NEW_PROCESS]).split() for _ in range(3)]
    imported, fitted = np.median(np.array(runs, float), axis=0)
    print(f"New process: import pymc {imported:.2f} s, then import and fit {fitted:.2f} s")
    print(f"  which is {fitted / imported:.2f} times the import")
    beside_nutpie(rng)
