import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client

import pymc_mrf as mrf
from pymc_mrf.fit import tally

FORMS = {
    "array": lambda x: x,
    "column": lambda x: x[:, None],
    "of unknown length": lambda x: x[x > 0],
    "in a DataArray": xr.DataArray,
    "series": lambda x: dd.from_pandas(pd.Series(x.compute()), npartitions=3),
}


@pytest.fixture
def never_whole(monkeypatch):
    monkeypatch.setattr(da.Array, "__array__", lambda x, *_, **__: _scalar(x))


def _scalar(x):
    assert not x.ndim, "The whole array was fetched."
    return np.asarray(x.compute())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("record", [np.asarray, np.ceil])
def test_the_result_is_that_of_the_array_in_memory(
    posed, assert_same, rng, monkeypatch, never_whole, form, record
):
    for name, value in {"CHUNK": 700, "MAX_DISTINCT": 100, "QUANTILES": 60}.items():
        monkeypatch.setattr(tally, name, value)
    x, limits = record(rng.gamma(9, size=5000)).clip(max=18), {"censored": (None, 18)}
    assert_same(posed(x, **limits), posed(FORMS[form](da.from_array(x, 1100)), **limits))


@pytest.mark.parametrize(("bad", "fault"), [(np.nan, "missing"), (-2.0, "outside the support")])
def test_a_bad_value_is_located(never_whole, bad, fault):
    x = da.from_array(np.where(np.arange(900) == 712, bad, np.arange(900.0)), 200)
    with pytest.raises(ValueError, match=f"1 of 900 values of x are {fault}.*{bad} at .* 712"):
        mrf.fit_density(x, support=(0, None))


def test_weights_apply_to_a_dask_array(posed, assert_same, rng):
    x, weights = rng.normal(size=300), rng.integers(1, 4, 300)
    lazy = posed(da.from_array(x, 70), frequencies=da.from_array(weights, 110))
    assert_same(posed(x, frequencies=weights), lazy)


def test_values_stay_on_the_cluster(never_whole):
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Any free port.
    with Client(n_workers=1, **local):
        x = da.random.default_rng(0).normal(3, 2, size=3_000_000, chunks=500_000).persist()
        fit = mrf.fit_density(x, random_seed=0)
    assert fit.label == "x"
    assert fit.observed.weight.sum() == x.size
    assert fit.cdf([1, 3]) == pytest.approx([0.1587, 0.5], abs=5 * 0.5 / np.sqrt(x.size))
