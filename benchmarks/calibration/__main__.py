"""Calibrate the named cases, or all: `python -m benchmarks.calibration [case ...]`."""

import argparse
import sys
import time
from zlib import crc32

import numpy as np

from benchmarks.calibration import distributions, fields, hidden, mixtures
from benchmarks.calibration.harness import calibrate

FALSE_ALARM = 0.01
"""The most often that correct samplers fail, in a run of all the cases."""
CASES = {
    case.__name__: case
    for family in (fields, distributions, mixtures, hidden)
    for case in family.CASES
}


def report(name, options):
    """Print one row of the table, and the quantities behind a failure. Return if it passed."""
    start, rng = time.process_time(), np.random.default_rng([options.seed, crc32(name.encode())])
    result = calibrate(CASES[name], options.fits, rng)
    p_values, verdict = result.p_values().clip(max=1), result.verdict(FALSE_ALARM / len(CASES))
    print(
        f"{name:20} {len(result.names):10} {result.effective_share.min():9.2f} "
        f"{result.p_value():8.2g} {p_values[0]:14.2g} {time.process_time() - start:7.0f}  {verdict}"
    )
    if verdict != "passed" or options.details:
        for i, quantity in enumerate(result.names):
            tenths = np.bincount((10 * result.ranks[:, i]).astype(int), minlength=10)
            share = result.effective_share[i]
            print(f"    {quantity:24} ESS share {share:4.2f}  p {p_values[i]:<8.2g} ranks {tenths}")
    sys.stdout.flush()
    return verdict == "passed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES), metavar="case", help="%(choices)s")
    parser.add_argument("--fits", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--details", action="store_true", help="show every quantity's ranks")
    options = parser.parse_args()
    print(f"{options.fits} fits each. A case fails at p <= {FALSE_ALARM / len(CASES):.2g}.")
    print(f"{'case':20} quantities ESS share        p log likelihood seconds")
    passed = [report(name, options) for name in options.cases or CASES]
    sys.exit(not all(passed))
