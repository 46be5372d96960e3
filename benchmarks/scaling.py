"""Growth with the number of cells, the paper's two kinds of move, and the cost of prior draws."""

import timeit
import tracemalloc

import numpy as np
import pymc as pm

import pymc_mrf as mrf
from benchmarks.problems import wages
from benchmarks.timing import run_ours


def working_memory(model):
    """Return the most memory that the step holds over a warm-up, in megabytes."""
    point = model.initial_point()
    tracemalloc.start()
    step = mrf.SegmentRescaleMetropolis(model=model, initial_point=point, rng=1)
    for _ in range(step.default_tune_steps):
        point, _ = step.step(point)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


if __name__ == "__main__":
    rates = []
    for size in (1000, 10_000):
        model = wages(size)[0]
        print(run := run_ours(model, 2, f"{size:,} cells"))
        print(f"    working memory {working_memory(model):.1f} MB")
        rates.append(run.rate)
    print(f"Time per effective draw grows {rates[0] / rates[1]:.1f}-fold")

    model = wages(52)[0]
    for moves in (["gibbs"], ["segment", "gibbs"]):
        print(run_ours(model, 3, " and ".join(moves), moves=[*moves, "level"]))

    with model:
        calls = {
            "Default pm.sample()": lambda: pm.sample(progressbar=False),
            "1,000 prior draws": lambda: pm.sample_prior_predictive(1000),
        }
        for name, call in calls.items():
            # By the clock, since chains may run in other processes.
            first, *later = timeit.repeat(call, number=1, repeat=6)
            print(f"{name}: {np.median(later):.2f} s, after a first call of {first:.2f} s")
