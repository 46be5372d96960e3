import numpy as np
import pandas as pd
import polars as pl
import pytest

from pymc_mrf.domains.inputs import as_bounds, as_sample
from tests.domains.forms import FORMS


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_floats(form):
    np.testing.assert_array_equal(as_sample(FORMS[form]([3, 1, 2])), [3.0, 1, 2], strict=True)


@pytest.mark.parametrize(
    "data",
    [
        [1, np.nan, 3],
        [1, np.inf, 3],
        [1, None, 3],
        [1, pd.NA, 3],
        np.ma.masked_equal([1, 2, 3], 2),
        pd.Series([1, None, 3], dtype="Int64"),
        pl.Series([1, None, 3]),
    ],
)
def test_a_missing_value_is_counted_and_located(data):
    with pytest.raises(ValueError, match=r"1 of 3 values of wage are missing .* position 1"):
        as_sample(data, "wage")


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([1, "2", "n/a"], ValueError, "2 of 3 values of x are not numbers.* position 1"),
        ("wages.csv", ValueError, "x must be a number or an array of numbers; got 'wages.csv'"),
        ([[1, 2], [3]], ValueError, "rows of x must all have the same length"),
        (np.ones((3, 2)), ValueError, r"one column of values, but has shape \(3, 2\)"),
        (np.array(["2020-01-01"], "datetime64[D]"), TypeError, "Convert it to real numbers"),
        ([1j], TypeError, "Convert it to real numbers"),
    ],
)
def test_other_things_are_refused(data, error, message):
    with pytest.raises(error, match=message):
        as_sample(data)


def test_none_is_no_bound():
    assert as_bounds((0, None), "support") == (0, np.inf)
    assert as_bounds(None, "support") == (-np.inf, np.inf)


@pytest.mark.parametrize("pair", [3, (1, 2, 3), (2, 1), (1, 1), (0, np.nan)])
def test_bad_bounds_are_refused(pair):
    with pytest.raises(ValueError, match="support must"):
        as_bounds(pair, "support")
