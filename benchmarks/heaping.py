"""Heaped and rounded data: modes, error against a known truth, and held-out score.

Run from the repository's root: `python benchmarks/heaping.py`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import pymc_mrf as mrf

DATA = Path(__file__).parents[1] / "examples" / "data"
REPEATS = 3
# The largest heaps are 5,000 dollars a year apart, which is this much a week after deflation.
HEAP_SPACING = 118.71
TRUTH = stats.lognorm(0.5, scale=33)


def table(header, rows):
    print("", f"| {' | '.join(header)} |", "|" + "---|" * len(header), sep="\n")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def listed(fits):
    return ", ".join(str(len(fit.modes())) for fit in fits)


def wage_modes(wages, rng):
    for n in (2000, wages.size):
        samples = [rng.choice(wages, n, replace=False) for _ in range(REPEATS if n == 2000 else 1)]
        for support in (None, (0, None)):
            fits = [mrf.fit_density(x, support=support, random_seed=rng) for x in samples]
            doubled = [
                mrf.fit_density(x, support=support, cells=2 * len(fit.cells), random_seed=rng)
                for x, fit in zip(samples, fits, strict=True)
            ]
            yield f"{n:,}", f"`{support}`", listed(fits), listed(doubled)


def wage_scores(wages, rng):
    """Score the other wages on intervals twice as wide as the heaps' spacing, centred on each."""
    for n in (2000, 14_000):
        train, test = np.split(rng.permutation(wages), [n])
        values, counts = np.unique(test, return_counts=True)
        fit = mrf.fit_density(train, support=(0, None), random_seed=rng)
        # Reflected at zero, to give it the same bound.
        kde = stats.gaussian_kde(train)
        grid = np.linspace(0, 1.1 * wages.max(), 5000)
        below = [kde.integrate_box_1d(-end, end) for end in grid]
        cdfs = [fit.cdf, lambda x, g=grid, b=below: np.interp(x, g, b)]
        masses = [cdf(values + HEAP_SPACING) - cdf(values - HEAP_SPACING) for cdf in cdfs]
        # The far tail is left out, as the kernel estimate gives it no mass.
        bulk = values < 3000
        scores = [np.average(np.log(mass[bulk]), weights=counts[bulk]) for mass in masses]
        yield f"{n:,}", *(f"{score:.4f}" for score in scores)


def to_fives(x, rng):
    return np.where(rng.random(x.size) < 0.4, 5 * np.round(x / 5), x)


RECORDINGS = {
    "exact": lambda x, rng: x,
    "whole units": lambda x, rng: np.round(x),
    "40% to fives": to_fives,
    "40% to fives, the rest to units": lambda x, rng: np.round(to_fives(x, rng)),
}


def simulated(rng):
    grid = np.linspace(0.1, 150, 1500)
    for n in (300, 3000, 100_000):
        samples = [TRUTH.rvs(n, random_state=rng) for _ in range(REPEATS)]
        for name, record in RECORDINGS.items():
            fits = [
                mrf.fit_density(record(x, rng), support=(0, None), random_seed=rng) for x in samples
            ]
            errors = [np.trapezoid(np.abs(fit.pdf(grid) - TRUTH.pdf(grid)), grid) for fit in fits]
            noted = sum(any("heaped" in note for note in fit.notes) for fit in fits)
            yield f"{n:,}", name, listed(fits), f"{np.mean(errors):.4f}", f"{noted} of {REPEATS}"


def main():
    rng = np.random.default_rng(0)
    wages = pd.read_csv(DATA / "cps1988_wages.csv")["wage"].to_numpy()
    table(["Wages", "`support`", "Modes", "Modes, cells doubled"], wage_modes(wages, rng))
    header = ["Wages fitted", "`fit_density`", "SciPy's KDE"]
    table(header, wage_scores(wages, rng))
    table(["n", "Recorded", "Modes", "L1 error", "Noted as heaped"], simulated(rng))


if __name__ == "__main__":
    main()
