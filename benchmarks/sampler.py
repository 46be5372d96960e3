"""Our step beside nutpie: `python -m benchmarks.sampler [problem ...] [--seconds S]`."""

import argparse

import pymc as pm

from benchmarks.problems import PROBLEMS
from benchmarks.timing import run_nutpie, run_ours


def compare(problem, seconds):
    model, peers = PROBLEMS[problem]()
    print(problem)
    ours = run_ours(model, seconds)
    print(ours, flush=True)
    runs = []
    for name, build in peers.items():
        with pm.Model() as peer:
            build()
        for run in run_nutpie(name, peer, seconds, model["nu"].type.shape[-1]):
            print(run, flush=True)
            runs.append(run)
    best = max(runs, key=lambda run: run.rate)
    print(f"  {ours.rate / best.rate:,.1f} times the best peer ({best.name})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help=", ".join(PROBLEMS))
    parser.add_argument("--seconds", type=float, default=4, help="CPU time to aim at for each run")
    options = parser.parse_args()
    for problem in options.problems or PROBLEMS:
        compare(problem, options.seconds)
