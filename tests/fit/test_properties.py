"""What every `fit_*` function promises, checked on short runs of the benchmarks' workloads."""

import inspect
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import pymc_mrf as mrf
from benchmarks.workloads import WORKLOADS

pytestmark = pytest.mark.filterwarnings("ignore:The chains may not", "ignore:.* of the draws")
ROWS = 49
SHORT = {"draws": 12, "tune": 12, "chains": 1, "random_seed": 0}
# These take seconds to set up, and read their input as others here do.
SLOW = {"log-concave", "bym", "logistic-normal", "grouped-continuous"}
CASES = [name for name in WORKLOADS if name not in SLOW]
SMALL = {"plane": {"cells": 8}, "planar-intensity": {"cells": 8}}
ORDERED = {"brackets", "bym2", "potts", "hmm"}
FORMS = [
    np.ndarray.tolist,
    np.ma.masked_array,
    xr.DataArray,
    lambda x: x.astype(object),
    lambda x: pd.DataFrame(x, index=-np.arange(len(x))).squeeze(axis=1),
    lambda x: pl.DataFrame(x) if x.ndim > 1 else pl.Series(x),
]
FAULTS = {
    "missing": lambda x: np.where(np.arange(len(x)) == 3, np.nan, x.T).T,
    "infinite": lambda x: np.where(np.arange(len(x)) == 3, np.inf, x.T).T,
    "negative": lambda x: np.where(np.arange(len(x)) == 3, -1, x.T).T,
    "huge": lambda x: np.where(np.arange(len(x)) == 3, 1e300, x.T).T,
    "tiny": lambda x: x * 1e-300,
    "large": lambda x: x * 1e45,
    "small": lambda x: x * 1e-45,
    "outlier": lambda x: np.where(np.arange(len(x)) == 3, 1e30, x.T).T,
    "zero": np.zeros_like,
    "constant": np.ones_like,
    "text": lambda x: np.full(x.shape, "n/a"),
    "short": lambda x: x[:-1],
    "single": lambda x: x[:1],
    "empty": lambda x: x[:0],
    "cube": lambda x: np.stack([np.stack([x, x], -1)] * 2, -1),
}


def examples(count):
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=count, derandomize=True, phases=[Phase.generate], **options)


def arguments(name):
    return WORKLOADS[name].simulate(np.random.default_rng(0), ROWS) | SMALL.get(name, {})


def columns(name):
    return {k: v for k, v in arguments(name).items() if isinstance(v, np.ndarray)}


def fitted(name, **changes):
    return WORKLOADS[name].fit(arguments(name) | SHORT, **changes)


def begun(name, **changes):
    """Return the first draws only: sooner or later rounding errors send two chains apart."""
    return fitted(name, draws=2, tune=0, **changes)


plain, plain_begun = cache(fitted), cache(begun)


def each_column(name, change):
    """Return the arguments with `change` made to every column, the covariates included."""
    changed = {key: change(column) for key, column in columns(name).items()}
    if covariates := arguments(name).get("covariates"):
        changed["covariates"] = {key: change(column) for key, column in covariates.items()}
    return changed


def assert_same_draws(first, second):
    for key, values in first.idata["posterior"].data_vars.items():
        np.testing.assert_allclose(second.idata["posterior"][key], values, rtol=1e-5, atol=1e-5)


def test_every_fit_function_has_a_workload_and_the_same_sampling_options():
    names = {name for name in mrf.__all__ if name.startswith("fit_")}
    assert names == {workload.function for workload in WORKLOADS.values()}
    for name in names:
        last = list(inspect.signature(getattr(mrf, name)).parameters)[-6:]
        assert last == ["draws", "tune", "chains", "cores", "random_seed", "progressbar"]


@pytest.mark.parametrize("name", CASES)
@examples(3)
@given(data=st.data())
def test_the_container_does_not_matter(name, data):
    # A map matches the labels of pandas to its regions.
    forms = FORMS[:4] if WORKLOADS[name].function == "fit_disease_map" else FORMS
    changes = each_column(name, lambda column: data.draw(st.sampled_from(forms))(column))
    assert_same_draws(plain(name), fitted(name, **changes))


@pytest.mark.parametrize("name", [name for name in CASES if name not in ORDERED])
@examples(2)
@given(order=st.permutations(range(ROWS - 1, -1, -1)))
def test_the_order_of_the_rows_does_not_matter(name, order):
    shuffled = begun(name, **each_column(name, lambda column: column[order]))
    if name == "measurement-error":
        np.testing.assert_allclose(shuffled.true, plain_begun(name).true[..., order], rtol=1e-5)
    else:
        assert_same_draws(plain_begun(name), shuffled)


UNITS = {
    "density": (["x"], lambda fit, unit: fit.cdf(3 * unit)),
    "brackets": (["brackets"], lambda fit, unit: fit.cdf(3.5 * unit)),
    "groups": (["x"], lambda fit, unit: fit[1].cdf(unit)),
    "covariates": (["x"], lambda fit, unit: fit.at(age=30).cdf(unit)),
    "plane": (["x"], lambda fit, unit: fit.cdf([0, unit])),
    "circle": (["x", "period"], lambda fit, unit: fit.cdf(3 * unit)),
    "hazard": (["durations"], lambda fit, unit: fit.survival(unit)),
    "regression": (["x", "y"], lambda fit, unit: fit.predict(3 * unit) / unit),
    "intensity": (["events", "window"], lambda fit, unit: fit.cumulative(30 * unit)),
    "planar-intensity": (["events", "window"], lambda fit, u: fit.intensity([u / 3] * 2) * u**2),
    "bym2": (["expected"], lambda fit, unit: fit.table()["relative_risk"] * unit),
    "potts": (["expected"], lambda fit, unit: fit.table()["relative_risk"] * unit),
    "mixture": (["x"], lambda fit, unit: fit.cdf(3 * unit)),
    "process-mixture": (["x"], lambda fit, unit: fit.cdf(3 * unit)),
    "polya-tree": (["x"], lambda fit, unit: fit.cdf(3 * unit)),
    "measurement-error": (["surrogate", "true"], lambda fit, unit: fit.risk(3 * unit).values),
    "changepoints": (["times", "window"], lambda fit, unit: fit.intensity(30 * unit) * unit),
}


@pytest.mark.parametrize("name", UNITS)
@examples(2)
@given(power=st.floats(2, 9), sign=st.sampled_from([-1, 1]))
def test_units_do_not_matter(name, power, sign):
    (keys, answer), unit = UNITS[name], 10 ** (sign * power)
    scaled = {key: np.multiply(arguments(name)[key], unit).tolist() for key in keys}
    found = answer(begun(name, **scaled), unit)
    np.testing.assert_allclose(found, answer(plain_begun(name), 1.0), rtol=1e-3)


@pytest.mark.parametrize("function", [mrf.fit_density, mrf.fit_mixture, mrf.fit_partition])
@examples(6)
@given(x=st.lists(st.floats(-1e6, 1e6).map(lambda v: round(v, 4)), min_size=3, unique=True))
def test_a_density_integrates_to_one(function, x):
    fit = function(x, **SHORT)
    knots, drawn = fit.ppf(np.linspace(1e-4, 1 - 1e-4, 1000)), fit.idata["posterior"]
    if "sigmas" in drawn:  # A few values leave room for needles, which quadrature would miss.
        reach = drawn["means"].values + np.multiply.outer([-6, 0, 6], drawn["sigmas"].values)
        knots = np.union1d(knots, reach)
    nodes, weights = np.polynomial.legendre.leggauss(16)
    half = np.diff(knots)[:, None] / 2
    total = np.sum(fit.pdf(knots[:-1, None] + half * (1 + nodes)) * half * weights)
    assert total == pytest.approx(1, abs=0.003)
    assert np.isfinite(fit.logpdf(x)).all()


def check_bad_input(name, key, fault):
    try:
        fit = fitted(name, **{key: FAULTS[fault](columns(name)[key])})
    except (ValueError, TypeError) as error:
        raised_at = inspect.getinnerframes(error.__traceback__)[-1]
        assert "pymc_mrf" in raised_at.filename and "raise" in raised_at.code_context[0], error
        assert any(
            word in str(error) for word in (*arguments(name), "covariate", "values", "data")
        ), error
    else:
        groups = [node for node in fit.idata.subtree if node.name == "posterior"]
        drawn = [v for group in groups for v in group.data_vars.values() if v.name != "levels"]
        assert drawn and all(np.isfinite(values).all() for values in drawn)


@pytest.mark.parametrize("name", CASES)
@examples(8)
@given(data=st.data(), fault=st.sampled_from(list(FAULTS)))
def test_odd_input_gets_a_finite_fit_or_an_error_that_names_it(name, data, fault):
    check_bad_input(name, data.draw(st.sampled_from(list(columns(name)))), fault)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("option", [{"draws": 0}, {"tune": -1}, {"chains": 1.5}, {"cores": "all"}])
def test_a_bad_sampling_option_is_named(name, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fitted(name, **option)


@pytest.mark.parametrize("name", CASES)
def test_sizes_past_the_limits_are_refused_before_memory_is_taken(name):
    vast = each_column(name, lambda x: np.broadcast_to(x[:1], (10**12, *x.shape[1:])))
    plain(name)
    tracemalloc.start()
    try:
        for changes in (vast, {"draws": 10**8, "chains": 100}):
            with pytest.raises(ValueError, match=r"takes up to|the limit is"):
                fitted(name, **changes)
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", CASES)
def test_a_fit_inside_a_model_block_leaves_that_model_alone(name):
    with pm.Model() as outer:
        pm.Normal("own")
        fit = fitted(name)
    assert list(outer.named_vars) == ["own"]
    assert_same_draws(plain(name), fit)


@pytest.mark.parametrize("name", CASES)
def test_a_result_saves_and_loads_whole(name, tmp_path):
    plain(name).save(tmp_path / "fit.nc")
    loaded = mrf.load(tmp_path / "fit.nc")
    assert type(loaded) is type(plain(name))
    assert repr(loaded) == repr(plain(name))
    assert loaded.idata.equals(plain(name).idata)


@pytest.mark.parametrize("name", ["groups", "hazard", "regression", "measurement-error"])
def test_columns_whose_indexes_disagree_are_refused(name):
    *others, (key, last) = columns(name).items()
    changes = {k: pd.Series(v) for k, v in others} | {key: pd.Series(last)[::-1]}
    with pytest.raises(ValueError, match="same index in different orders"):
        fitted(name, **changes)
