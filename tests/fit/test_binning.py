import numpy as np
import pytest
from scipy import stats

import pymc_mrf as mrf
from pymc_mrf.fit.binning import binned
from pymc_mrf.fit.records import Records

CELLS = mrf.Partition([-np.inf, *np.linspace(-4, 4, 161), np.inf])


def log_likelihood(rows, mean=0.0, sd=1.0):
    p = mrf.cell_masses(CELLS, stats.norm(mean, sd))
    rows = rows.within((-np.inf, np.inf))
    mass = CELLS.shares(rows.lower, rows.upper) @ p
    mass[rows.exact] = p[CELLS.locate(rows.lower[rows.exact])]
    return rows.weight @ np.log(mass / (CELLS.shares(rows.least, rows.most) @ p))


def mixed_rows(n, rng):
    x, least = rng.normal(size=n), rng.normal(-2, size=n)
    width, phase = rng.choice([0, 0.01, 0.3, 2], n), rng.random(n)
    lower = x - width * phase
    return Records.of(lower, lower + width, least=least).take(x > least)


def test_few_intervals_keep_their_likelihood(rng):
    rows = mixed_rows(500, rng)
    ratios = [log_likelihood(r, 0.3, 1.2) - log_likelihood(r) for r in (rows, binned(rows, CELLS))]
    assert ratios[1] == pytest.approx(ratios[0])


def test_many_intervals_become_few_without_moving_the_estimate(rng):
    rows = mixed_rows(50_000, rng)
    coarse = binned(rows, CELLS)
    assert coarse.weight.sum() == rows.weight.sum()
    assert np.unique(coarse.least).size < 2000
    assert np.unique(coarse.lower + 1j * coarse.upper).size < 4000
    # One standard error away, a shift of e standard errors changes the log likelihood ratio by e.
    error = 1 / np.sqrt(rows.weight.sum())
    for other in ({"mean": error}, {"sd": 1 + error}):
        ratios = [log_likelihood(r, **other) - log_likelihood(r) for r in (rows, coarse)]
        assert ratios[1] == pytest.approx(ratios[0], abs=0.3)
