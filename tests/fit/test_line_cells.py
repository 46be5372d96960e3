"""The cells of hazards, regressions and intensities."""

import numpy as np
import pandas as pd
import pytest

from pymc_mrf.domains.times import read_events
from pymc_mrf.fit.intensity import _count
from pymc_mrf.fit.lifetimes import Subjects
from pymc_mrf.fit.line_cells import centred_on, fenced_axis, spread_edges

RNG = np.random.default_rng(1)


@pytest.mark.parametrize(
    "x",
    [RNG.lognormal(0, 2, 500), RNG.standard_cauchy(500), np.append(RNG.normal(size=500), 1e9)],
    ids=["lognormal", "cauchy", "outlier"],
)
def test_the_bulk_stays_resolved(x):
    edges = spread_edges(x.min(), x.max(), 200, x, fenced_axis(x))
    assert (edges[0], edges[-1]) == (x.min(), x.max())
    assert np.histogram(x, edges)[0].max() < 0.05 * x.size


@pytest.mark.parametrize("x", [RNG.random(300), np.arange(5.0), np.array([0, 0.1 + 0.2, 0.3, 1])])
def test_few_values_each_lie_at_the_centre_of_a_cell(x):
    even = np.linspace(x.min(), x.max(), 201)
    edges = centred_on(x, even)
    cell = np.searchsorted(edges, x) - 1
    assert np.abs((edges[cell] + edges[cell + 1]) / 2 - x).max() < 0.02 * np.ptp(x) / 200
    assert np.diff(edges).max() < 3 * np.ptp(x) / 200


@pytest.mark.parametrize("unit", [1, 0.1, 30.4])
def test_durations_in_whole_steps_get_a_cell_for_each_step(unit):
    steps = np.repeat(np.arange(1, 9), 20)
    data = Subjects.read(unit * steps, None, None, None, None, False)
    np.testing.assert_allclose(data.cells.edges, unit * np.arange(9))
    np.testing.assert_allclose(data.exit, unit * (steps - 0.5))


def test_events_at_time_zero_show_completed_steps():
    steps = np.repeat(np.arange(8), 20)
    data = Subjects.read(steps, None, None, None, None, False)
    np.testing.assert_allclose(data.exit, steps + 0.5)
    assert "completed steps of 1" in data.notes[0]


@pytest.mark.parametrize(
    ("times", "window"),
    [
        (np.arange(300), (0, 300)),
        (np.arange(1, 301), (0, 300)),
        (np.arange(10), (0, 9)),
        (np.arange(1000) / 10, (0, 100)),
        (pd.date_range("2021-01-01", "2021-12-31"), ("2021-01-01", "2021-12-31")),
    ],
    ids=["rounded down", "rounded up", "both ends", "tenths", "dates"],
)
def test_evenly_tied_times_give_even_rates(times, window):
    clock, events, ends = read_events(times.repeat(7), window)
    cells, counts, _ = _count(events, ends, 200, clock)
    np.testing.assert_allclose(counts / cells.widths, 7 / np.diff(np.unique(events)).mean())
