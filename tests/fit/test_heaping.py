import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_mrf as mrf

INCOME = stats.lognorm(0.5, scale=33)


def is_heaped(result):
    return any("heaped" in note for note in result.notes)


def to_fives(x, rng):
    return np.where(rng.random(x.size) < 0.4, 5 * np.round(x / 5), x)


@pytest.mark.parametrize("doubled", [False, True])
@pytest.mark.parametrize("n", [2000, 28_155])
def test_wages_are_no_comb(converged, posed, wages, rng, n, doubled):
    x = rng.choice(wages, n, replace=False)
    cells = 2 * len(posed(x, support=(0, None)).canvas.cells) if doubled else None
    fit = converged(x, support=(0, None), cells=cells)
    assert len(fit.modes()) <= 3
    assert is_heaped(fit)


def test_whole_units_are_read_as_rounded(converged, assert_covers, rng):
    fit = converged(np.round(rng.normal(10, 1.5, 5000)))
    assert len(fit.modes()) == 1
    assert fit.notes == ("The values lie 1 apart, and are taken as rounded to that.",)
    assert_covers(fit.draws.pdf([8.5, 10, 10.5]), stats.norm(10, 1.5).pdf([8.5, 10, 10.5]))


@pytest.mark.parametrize("rounding", [None, 5])
@pytest.mark.parametrize("rest", [np.asarray, np.round])
def test_fives_are_no_comb(converged, assert_covers, rng, rest, rounding):
    x = rest(to_fives(INCOME.rvs(3000, random_state=rng), rng))
    fit = converged(x, support=(0, None), rounding=rounding)
    assert len(fit.modes()) == 1
    assert is_heaped(fit) or rounding
    assert_covers(fit.draws.pdf([25, 27.5, 30, 50]), INCOME.pdf([25, 27.5, 30, 50]))


def test_heaps_do_not_draw_the_cells_to_themselves(posed, rng):
    for _ in range(5):
        x = INCOME.rvs(3000, random_state=rng)
        cells = posed(to_fives(x, rng), support=(0, None)).canvas.cells
        around_the_mode = cells.widths[(cells.centres > 20) & (cells.centres < 40)]
        assert np.diff(around_the_mode).min() > -1e-3


@pytest.mark.parametrize("column", ["eruptions", "waiting"])
def test_old_faithful_keeps_its_two_modes(converged, faithful, column):
    assert len(converged(faithful[column]).modes()) == 2


def test_ties_of_which_none_stands_out_are_spread_only_to_their_neighbours(posed, faithful):
    x = faithful["eruptions"]
    rows = posed(x).rows
    assert x.min() - 0.2 < rows.lower.min() and rows.upper.max() < x.max() + 0.2


@pytest.mark.real_data
def test_stamps_keep_their_main_modes(converged, data_folder):
    modes = converged(pd.read_csv(data_folder / "stamps.csv")["thickness_mm"]).modes()
    assert all(np.abs(modes - known).min() < 0.002 for known in (0.072, 0.080))
    # The small peaks at 0.100 and 0.110 show as one, near the first.
    assert np.any(np.abs(modes - 0.100) < 0.004)


def test_untied_values_and_rounding_zero_are_only_counted(posed, rng, wages):
    for x, rounding in ((rng.normal(size=500), None), (np.arange(50), None), (wages, 0)):
        problem = posed(x, rounding=rounding)
        counts = problem.canvas.cells.count(x)
        np.testing.assert_array_equal(problem.rows.weight, counts[counts > 0])
        assert problem.notes == ()


@pytest.mark.parametrize("n", [100, 3000, 300_000])
def test_plain_rounding_is_not_called_heaping(posed, rng, n):
    truths = [stats.norm(0, 0.7), stats.norm(0, 8), stats.expon(0, 3), stats.uniform(0, 30), INCOME]
    alarms = [is_heaped(posed(np.round(t.rvs(n, random_state=rng)))) for t in truths * 2]
    assert sum(alarms) <= 1


def test_spreading_keeps_the_total_within_the_limits(posed, rng):
    x = to_fives(rng.uniform(0, 60, 2000), rng)
    x = x[x <= 50]
    rows = posed(x, support=(0, None), truncated=(None, 50)).rows
    assert rows.weight.sum() == pytest.approx(x.size)
    assert rows.lower.min() >= 0 and rows.upper.max() <= 50


def test_heaps_keep_their_survey_weights(posed, rng):
    x = to_fives(rng.uniform(0, 100, 4000), rng)
    problem = posed(x, survey_weights=np.where(x > 52.5, 3, 1))
    rows = problem.rows
    assert is_heaped(problem)
    share = np.average(x > 52.5, weights=np.where(x > 52.5, 3, 1))
    assert np.average(rows.lower > 52.5, weights=rows.weight) == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("closed", ["left", "right"])
def test_cells_whose_edges_are_possible_values_count_them(posed, rng, closed):
    cells, x = mrf.Partition([0, 2, 4, 6], closed=closed), rng.integers(0, 7, 200)
    np.testing.assert_array_equal(posed(x, cells=cells).rows.weight, cells.count(x))


@pytest.mark.parametrize("record", [np.asarray, np.round])
def test_a_heap_on_a_bound_names_the_options(posed, rng, record):
    x = record(np.minimum(INCOME.rvs(1000, random_state=rng), 70) * (rng.random(1000) < 0.8))
    notes = " ".join(posed(x, support=(0, None)).notes)
    assert "point_masses=[0]" in notes
    assert "censored=(None, 70)" in notes
    assert not is_heaped(posed(x, support=(0, None), point_masses=[0], censored=(None, 70)))
