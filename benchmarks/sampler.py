"""Our step beside nutpie: `python -m benchmarks.sampler [problem ...]`.

`z` is the largest gap between the two samplers' posterior means, in Monte Carlo standard errors.
It stays below about 4 if the posteriors are the same and both chains have converged.
"""

import argparse
from operator import attrgetter

from benchmarks.problems import PROBLEMS
from benchmarks.timing import run_ours, run_peers

MEASURES = {
    "rate": "the best peer",
    "rate_after_warm_up": "if only we pay for warm-up",
    "spread_rate": "in the ESS of standard deviations",
}


def compare(problem, seconds, patience, seed):
    model, peers = PROBLEMS[problem]()
    print(f"{problem}, seed {seed}")
    ours = run_ours(model, seconds, seed=seed)
    print(ours, flush=True)
    runs = []
    for run in run_peers(peers, model["nu"].type.shape[-1], seconds, patience, seed):
        print(f"{run}  z {ours.summary.largest_z(run.summary):.1f}", flush=True)
        runs.append(run)
    for measure, meaning in MEASURES.items():
        rate = attrgetter(measure)
        best = max(runs, key=rate)
        print(f"  {rate(ours) / rate(best):,.1f} times {meaning} ({best.name})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help=", ".join(PROBLEMS))
    parser.add_argument("--seconds", type=float, default=4, help="CPU time to aim at for each run")
    parser.add_argument("--patience", type=float, default=90, help="CPU time to allow a warm-up")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for problem in options.problems or PROBLEMS:
        compare(problem, options.seconds, options.patience, options.seed)
