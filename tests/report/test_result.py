import html
import pickle
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pymc_mrf as mrf
from pymc_mrf.report import DensityFit, Observations

AWKWARD = "cost ($) <b>a_b$"


@pytest.fixture
def idata(dirichlet_tree):
    return dirichlet_tree(np.full(6, 5), size=400)


@pytest.mark.parametrize("likelihood", ["counts", "values"])
def test_a_model_built_by_hand(cells, values, likelihood):
    with pm.Model():
        nu = mrf.MRFLogIntensity("field", cells, alpha=2, beta=1)
        if likelihood == "counts":
            mrf.CellCounts("y", nu, observed=cells.count(values))
        else:
            mrf.CellDensity("y", nu, cells, observed=values)
        idata = pm.sample(chains=4, cores=1, random_seed=0, progressbar=False)
        idata.update(pm.sample_prior_predictive(1000, var_names=["field"], random_seed=0))
    before = idata.copy(deep=True)
    fit = DensityFit.from_idata(idata, cells, var_name="field")
    assert idata.identical(before)
    row = fit.summary(round_to="none").loc["mean"]
    assert abs(row["mean"] - (2 + cells.count(values)) @ cells.centres / 212) < 4 * row["mcse_mean"]
    assert fit.loo().n_data_points == 200
    assert "'y'" in fit.notes[0]
    means = fit.prior.draws.mean()
    assert abs(means.mean() - cells.centres.mean()) < 4 * means.std() / np.sqrt(means.size)


def test_the_tree_alone_rebuilds_the_fit(with_zeros):
    for again in (DensityFit(with_zeros.idata), pickle.loads(pickle.dumps(with_zeros))):
        assert repr(again) == repr(with_zeros)
        assert_array_equal(again.observed, with_zeros.observed)
    thinned = DensityFit(with_zeros.idata.isel(draw=slice(None, None, 10)))
    assert_allclose(thinned.draws.gini(), with_zeros.draws.gini()[:, ::10])


def test_one_field_of_a_batch(make_tree, cells):
    nu = np.random.default_rng(0).normal(size=(40, 2, 6))
    idata = make_tree(nu)
    idata["posterior"] = idata["posterior"].to_dataset().assign_coords(nu_dim_0=["men", "women"])
    counts = (("nu_dim_0", "cell"), np.arange(12).reshape(2, 6))
    idata["observed_data"] = xr.Dataset({"y": counts}, {"nu_dim_0": ["men", "women"]})
    with pytest.raises(ValueError, match=r"coords=\{'nu_dim_0': 'men'\}"):
        DensityFit.from_idata(idata, cells)
    fit = DensityFit.from_idata(idata, cells, coords={"nu_dim_0": "women"})
    assert fit.mean() == DensityFit.from_idata(make_tree(nu[:, 1]), cells).mean()
    assert_array_equal(fit.observed.weight, np.arange(6, 12))


def test_data_are_found_only_when_unambiguous(idata, cells):
    idata["observed_data"] = xr.Dataset({"a": ("i", [1.0, 2.0]), "b": ("j", [3, 4]), "mean": 2.0})
    assert DensityFit.from_idata(idata, cells).observed is None
    assert_array_equal(DensityFit.from_idata(idata, cells, observed="a").observed.lower, [1, 2])
    with pytest.raises(ValueError, match="counts= and brackets="):
        DensityFit.from_idata(idata, cells, observed="b")
    rows = DensityFit.from_idata(idata, cells, counts=[3, 4], brackets=[1, 2, np.inf]).observed
    assert_array_equal(rows, [[1, 2], [2, np.inf], [3, 4], [1, 1], [np.inf, np.inf]])


@pytest.mark.parametrize("data", [{"observed": []}, {"counts": np.zeros(6)}, {}])
def test_a_prior_with_no_data(dirichlet_tree, cells, data):
    fit = DensityFit.from_idata(dirichlet_tree(np.ones(6), group="prior"), cells, **data)
    assert (fit.group, fit.observed) == ("prior", None)
    assert repr(fit).startswith("Prior density")
    assert "r_hat" not in fit.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var_name": "mu"}, r"'mu', but the draws hold only \['nu'\]"),
        ({"cells": mrf.Partition([0, 1])}, "cells has 1 cells"),
        ({"coords": {"sex": 0}}, r"coords names \['sex'\]"),
        ({"observed": [1, np.nan]}, "observed are missing or infinite"),
        ({"observed": [1, -2]}, "outside the cells.*-2.0 at position 1"),
        ({"observed": "y"}, "observed_data holds"),
        ({"observed": Observations([1, 2], [1, 2, 3])}, "one length"),
        ({"observed": Observations(2, 1)}, "above their upper ends"),
        ({"observed": Observations(1, 1, -1)}, "weight are negative"),
        ({"observed": Observations(1, 1, least=2)}, "truncation limits"),
        ({"counts": [1, 2]}, "2 values for 6 cells"),
        ({"counts": np.ones(6), "observed": [1]}, "not both"),
        ({"brackets": [0, 1]}, "needs counts"),
        ({"atoms": [0]}, "atom_probability"),
        ({"atoms": [0, 0]}, "distinct"),
    ],
)
def test_mistakes_are_named(idata, cells, options, message):
    with pytest.raises(ValueError, match=message):
        DensityFit.from_idata(idata, **({"cells": cells} | options))


def test_a_foreign_tree_points_to_from_idata(idata, cells):
    with pytest.raises(ValueError, match="from_idata"):
        DensityFit(idata)
    with pytest.raises(TypeError, match="DataTree"):
        DensityFit.from_idata(idata["posterior"].to_dataset(), cells)
    with pytest.raises(ValueError, match="no prior draws"):
        _ = DensityFit.from_idata(idata, cells).prior


def test_summary_has_diagnostics_and_scalar_parameters(dirichlet_tree, cells):
    precision = np.random.default_rng(0).gamma(2, size=4000)
    fit = DensityFit.from_idata(dirichlet_tree(np.full(6, 5), precision=precision), cells)
    table = fit.summary(quantiles=[0.5, 0.975], ci_prob=0.9, round_to="none")
    assert list(table.index) == ["mean", "sd", "50%", "97.5%", "precision"]
    assert {"eti90_lb", "ess_bulk", "r_hat"} <= set(table.columns)
    assert_allclose(table["mean"][["mean", "precision"]], [fit.mean(), precision.mean()])


def test_words_are_shown_as_typed(idata, cells):
    fit = DensityFit.from_idata(idata, cells, label=AWKWARD, notes=["1 < 2 & <i>so</i>"])
    for words in (AWKWARD, *fit.notes, "assumed exponential above 5"):
        assert words in repr(fit)
        assert html.escape(words) in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()


def test_replicates_are_like_the_data_and_bounded(idata, cells):
    rows = Observations([1, 2, 4], [2, 2, np.inf], [5e7, 3e7, 2e7], least=1)
    tree = DensityFit.from_idata(idata, cells, observed=rows, label="wage").idata
    seen, replicates = tree.observed_data["wage"].values, tree.posterior_predictive["wage"]
    assert [np.sum((seen > 1) & (seen < 2)), np.sum(seen == 2), np.sum(seen > 4)] == [
        1000,
        600,
        400,
    ]
    assert replicates.shape == (4, 13, 2000)
    draws = DensityFit(tree).draws
    expected = (draws.probability(1, 3) / draws.sf(1)).sel(draw=replicates["draw"])
    assert replicates.min() >= 1
    assert_allclose((replicates < 3).mean("value"), expected, atol=4.5 * 0.5 / np.sqrt(2000))


def test_importing_does_not_load_the_plotting_libraries():
    code = (
        "import sys, pymc; before = set(sys.modules); import pymc_mrf.report;"
        "print(sorted({'matplotlib', 'arviz_plots'} & set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
