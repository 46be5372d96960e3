import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import pymc_mrf as mrf

INF = np.inf
VALUES = np.random.default_rng(0).permutation(4000)[:200].astype(float)
FORMS = {
    "list": list,
    "integers": lambda x: x.astype(int),
    "float32": np.float32,
    "column": lambda x: x[:, None],
    "nullable": lambda x: pd.Series(x, dtype="Float64"),
    "shuffled index": lambda x: pd.Series(x).sample(frac=1, random_state=0),
    "one-column frame": pd.DataFrame,
    "polars": pl.Series,
    "DataArray": xr.DataArray,
    "unmasked": np.ma.array,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_poses_the_same_problem(posed, assert_same, form):
    assert_same(posed(VALUES), posed(FORMS[form](VALUES)))


def test_a_series_gives_the_same_draws_and_its_name(converged):
    named = converged(pd.Series(VALUES, name="cost ($) <b>a_b$").sample(frac=1, random_state=0))
    assert named.idata["posterior"]["nu"].equals(converged(VALUES).idata["posterior"]["nu"])
    assert named.label == "cost ($) <b>a_b$"
    assert "cost ($) &lt;b&gt;a_b$" in named._repr_html_()


def test_the_input_is_left_alone(posed):
    x, weights = VALUES.copy(), VALUES + 1
    posed(x, survey_weights=weights)
    np.testing.assert_array_equal([x, weights], [VALUES, VALUES + 1])


@pytest.mark.parametrize("rounded", [False, True])
def test_frequencies_equal_repeated_rows(posed, assert_same, rng, rounded):
    x, times = np.round(VALUES / 200) if rounded else VALUES, rng.poisson(2, VALUES.size)
    assert_same(posed(np.repeat(x, times)), posed(x, frequencies=times))


def test_survey_weights_have_no_scale_and_count_as_kish_says(posed, assert_same, rng):
    weights = rng.lognormal(size=VALUES.size)
    problem = posed(VALUES, survey_weights=weights)
    assert_same(problem, posed(VALUES, survey_weights=1000 * weights))
    assert problem.rows.weight.sum() == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert problem.notes == ()
    assert_same(posed(VALUES), posed(VALUES, survey_weights=np.full(VALUES.size, 7)))


def test_effective_n_sets_the_total(posed):
    assert posed(VALUES, effective_n=50).rows.weight.sum() == pytest.approx(50)
    shares = posed(brackets=[0, 1, 2, 4], counts=[0.2, 0.5, 0.3], effective_n=100)
    np.testing.assert_allclose(shares.rows.weight, [20, 50, 30])


def test_a_top_code_is_an_open_interval(posed, assert_same):
    coded = np.minimum(VALUES, 3000)
    upper = np.where(coded == 3000, INF, coded)
    problem = posed(coded, censored=(None, 3000))
    assert_same(problem, posed(intervals=(coded, upper)))
    assert_same(problem, posed(intervals=np.column_stack([coded, upper])))
    assert_same(problem, posed(coded, censored=(None, np.full(coded.size, 3000))))


def test_stated_rounding_is_an_interval(posed, assert_same):
    x = np.round(VALUES / 500) * 500
    problem = posed(x, rounding=500)
    assert_same(problem, posed(intervals=(x - 250, x + 250)))
    assert_same(problem, posed(x, rounding=np.full(x.size, 500)))


X = {"x": [1.0, 2.0, 4.0]}
TABLE = {"brackets": [0, 1, INF], "counts": [300, 400]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [1, np.nan, 2, np.nan]}, "2 of 4 values of x are missing.* position 1"),
        ({"x": [1, 2, -INF]}, "1 of 3 values of x are missing or infinite.* position 2"),
        ({"x": np.ma.array([1, 2, 3], mask=[0, 1, 0])}, "1 of 3 values of x .* position 1"),
        ({"x": pd.Series([1, None, 3], dtype="Int64")}, "1 of 3 values of x .* position 1"),
        ({"x": [1, "2", 3]}, "1 of 3 values of x are not numbers.* position 1"),
        ({"x": np.ones((3, 3))}, "one column"),
        ({"x": [2.0] * 5}, "All the values equal 2.*support"),
        ({"x": []}, "no data.*support"),
        (X | {"support": (0, 3)}, "1 of 3 values of x are outside the support.* position 2"),
        (X | {"support": (5, 0)}, "lower end below"),
        (X | {"cells": [0, 1, 2, 3]}, "outside the support"),
        (X | {"cells": [0, 2, 3, 5], "support": (0, 6)}, "cells span"),
        (X | {"cells": 2.5}, "whole number"),
        (X | {"cells": 10**9}, "whole number from 4 to"),
        (X | {"survey_weights": [1, -1, 1]}, "survey_weights are negative.* position 1"),
        (X | {"survey_weights": [0, 0, 0]}, "all zero"),
        (X | {"frequencies": [1, -1, 1]}, "frequencies are negative"),
        (X | {"frequencies": [1, 0.5, 1]}, "not whole numbers.*survey_weights"),
        (X | {"frequencies": [1, 1]}, "each of the 3 rows; got 2"),
        (X | {"rounding": -1}, "rounding must not be negative"),
        (X | {"censored": (None, 3)}, "beyond their censoring limits"),
        (X | {"censored": 3}, "censored must be a pair"),
        (X | {"truncated": ([0, 3, 0], None)}, "outside their truncation limits.* position 1"),
        (X | {"point_masses": [-1], "support": (0, None)}, "point_masses are outside"),
        (X | {"guess": [1, 2]}, "SciPy distribution"),
        (X | {"guess": stats.expon(), "support": (None, None)}, "guess has no mass outside"),
        (X | {"effective_n": 0}, "effective_n must be positive"),
        (X | {"mean_error": 1}, "describes mean"),
        (X | {"counts": [1, 2]}, "counts describes brackets"),
        (X | TABLE, "got x and brackets"),
        (TABLE | {"counts": None}, "needs counts"),
        (TABLE | {"counts": [1, 2, 3]}, "need 2 counts; got 3"),
        (TABLE | {"counts": [0.4, 0.6]}, "effective_n"),
        (TABLE | {"brackets": [0, 2, 1]}, "must be increasing"),
        (TABLE | {"support": (1, None)}, "brackets are wholly outside"),
        (TABLE | {"mean": -1}, "mean must lie inside"),
        (TABLE | {"mean": 0.3}, "allow a mean from"),
        ({"intervals": [[0, 1], [3, 2]]}, "reversed.* position 1"),
        ({"intervals": [[0, 1], [3, np.nan]]}, "np.inf"),
        ({"intervals": ((0, 1), (2, 3))}, "two intervals or two columns"),
        ({"intervals": [1, 2, 3]}, "shape"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_density(**arguments)
