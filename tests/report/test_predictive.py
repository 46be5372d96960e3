import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from pymc_mrf import Partition
from pymc_mrf.report import DensityFit

FUNCTIONS = ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_laplace_distribution_matches_scipy(make_tree, name):
    cells = Partition([-np.inf, 3, np.inf], tails=2)
    fit, truth = DensityFit.from_idata(make_tree(np.zeros((8, 2))), cells), stats.laplace(3, 2)
    x = [0, 1e-200, 0.3, 0.5, 0.99, 1] if name in ("ppf", "isf") else [-900, -1, 3, 4, 60, 900]
    assert_allclose(getattr(fit, name)(x), getattr(truth, name)(x), rtol=1e-11, atol=1e-13)
    for method in ("mean", "var", "std", "median", "support"):
        assert_allclose(getattr(fit, method)(), getattr(truth, method)())
    assert_allclose(fit.interval(0.9), truth.interval(0.9))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_shapes_are_kept(fit, name):
    method = getattr(fit, name)
    assert isinstance(method(0.5), float)
    assert method([]).shape == (0,)
    assert_array_equal(method(np.full((2, 3), 0.5)), np.full((2, 3), method(0.5)))


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.float32,
        np.int8,
        pl.Series,
        xr.DataArray,
        lambda x: pd.Series(x, [2, 0, 1], "Int64"),
    ],
)
def test_points_and_data_come_in_any_form(fit, form):
    x = [3, 1, 2]
    assert_array_equal(fit.pdf(form(x)), fit.pdf(np.array(x, float)))
    assert_array_equal(fit.draws.cdf(form(x)), fit.draws.cdf(np.array(x, float)))
    again = DensityFit.from_idata(fit.idata, fit.cells, observed=form(x))
    assert_array_equal(again.observed.lower, x)


def test_bad_points_are_named(fit):
    with pytest.raises(ValueError, match=r"1 of 2 values of x are missing.*position 1"):
        fit.pdf([1, np.nan])
    with pytest.raises(ValueError, match="not numbers"):
        fit.cdf(["1"])
    with pytest.raises(ValueError, match=r"q must not be outside \[0, 1\]; got 90"):
        fit.ppf(90)


def test_no_mass_outside_and_a_finite_far_tail(fit):
    assert (fit.pdf(-1e-300), fit.cdf(0), fit.sf(-np.inf), fit.cdf(np.inf)) == (0, 0, 1, 1)
    assert fit.pdf(0) > 0
    assert np.isfinite([fit.logpdf(1e12), fit.logsf(1e12)]).all()
    assert_allclose(fit.logsf(fit.isf(1e-250)), np.log(1e-250))


def test_random_values_follow_the_distribution(fit):
    x = fit.rvs(20_000, random_state=0)
    assert stats.kstest(x, fit.cdf).pvalue > 1e-4
    assert abs(x.mean() - fit.mean()) < 4 * x.std() / np.sqrt(x.size)
    squares = (x - x.mean()) ** 2
    assert abs(squares.mean() - fit.var()) < 4 * squares.std() / np.sqrt(x.size)


def test_random_state_and_size(fit):
    assert_array_equal(fit.rvs((2, 3), 5), fit.rvs((2, 3), np.random.default_rng(5)))
    assert fit.rvs((2, 3), np.random.RandomState(0)).shape == (2, 3)
    assert isinstance(fit.rvs(), float)
    assert fit.rvs(0).size == 0


def test_point_masses_carry_through(with_zeros):
    fit, chance = with_zeros, with_zeros.idata.posterior["atom_probability"].values[..., 0]
    plain = DensityFit.from_idata(fit.idata, fit.cells)
    assert_allclose([fit.cdf(-1e-9), fit.cdf(0), fit.ppf(0.15)], [0, chance.mean(), 0])
    assert abs(np.mean(fit.rvs(10_000, 0) == 0) - chance.mean()) < 4 * 0.004
    assert_allclose(fit.draws.mean(), (1 - chance) * plain.draws.mean())
    assert_allclose(fit.draws.gini(), chance + (1 - chance) * plain.draws.gini())
    assert_allclose(fit.summary(round_to="none").loc["P(0)", "mean"], chance.mean())


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 1e9), (1, 1e9)])
def test_units_do_not_matter(fit, scale, shift):
    cells = Partition(fit.cells.edges * scale + shift, tails=1.5 * scale)
    moved = DensityFit.from_idata(fit.idata, cells, observed=[shift], smooth=fit.smooth)
    x, q = np.array([0.25, 2.5, 9]), [0.01, 0.5, 0.99]
    assert_allclose(moved.pdf(x * scale + shift) * scale, fit.pdf(x), rtol=1e-9)
    assert_allclose((moved.ppf(q) - shift) / scale, fit.ppf(q), atol=1e-6)
    assert_allclose(moved.std() / scale, fit.std(), rtol=1e-7)
    assert_allclose((moved.modes() - shift) / scale, fit.modes(), atol=1e-6)
