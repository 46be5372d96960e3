from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import pymc_mrf as mrf

SAVED = Path(__file__).parents[1] / "report" / "saved"
TINY = {"draws": 20, "chains": 1, "tune": 20, "random_seed": 1}
LABEL = "cost ($) <b>a_b$"
RNG = np.random.default_rng(0)
X, AGE = RNG.normal(np.resize([2, 2, 4], 400), 0.4), RNG.normal(50, 10, 400)
Y = RNG.random(400) < expit(-6 + 1.2 * X + 0.05 * AGE)
U = 1 + 0.5 * X[:, None] + RNG.normal(0, 0.5, (400, 2))
TRUE = np.where(RNG.random(400) < 0.2, X, np.nan)


@pytest.fixture(scope="module")
def fit():
    options = {"covariates": {LABEL: AGE}, "label": LABEL, "chains": 2, "random_seed": 1}
    return mrf.fit_measurement_error(Y, U, TRUE, **options)


def test_the_parameters_and_the_covariates_two_groups_are_recovered(fit):
    table = fit.summary(round_to=4)
    truth = [-6, 1.2, 0.05, 1, 0.5, 0.5]
    assert np.all(np.abs(table["mean"][:6] - truth) < 4 * table["sd"][:6])
    assert table.loc["slope", "sd"] < 0.3
    assert fit.notes == ()
    assert_allclose(fit.covariate.modes(), [2, 4], atol=0.3)


def test_true_values_and_risks_come_back_in_the_users_terms(fit):
    found, known = fit.true.mean(("chain", "draw")).values, np.isfinite(TRUE)
    assert_allclose(found[known], X[known])
    assert np.corrcoef(found[~known], X[~known])[0, 1] > 0.8
    draws = fit.idata["posterior"]
    predictor = draws["intercept"] + 3 * draws["slope"] + 60 * draws["covariate_slope"][..., 0]
    assert_allclose(fit.risk(3, {LABEL: 60})[..., 0], expit(predictor))
    assert_allclose(fit.risk(3), fit.risk(3, {LABEL: AGE.mean()}))
    with pytest.raises(ValueError, match="but the fit has"):
        fit.risk(3, {"height": 1})


def test_it_saves_loads_and_plots(fit, tmp_path):
    fit = type(fit)(fit.idata.isel(draw=slice(30)))
    fit.save(tmp_path / "fit.nc")
    again = mrf.load(tmp_path / "fit.nc")
    assert repr(again) == repr(fit)
    assert_array_equal(again.risk([1, 2], {LABEL: 40}), fit.risk([1, 2], {LABEL: 40}))
    assert_array_equal(again.true, fit.true)
    for kind in ("risk", "covariate"):
        figure = again.plot(kind).get_viz("figure")
        figure.canvas.draw()
        assert figure.axes[0].get_xlabel() == LABEL
        plt.close(figure)


def test_the_kept_file_gives_its_answers():
    fit = mrf.load(SAVED / "version_1_measurement_error.nc")
    draws = fit.idata["posterior"]
    assert_allclose(fit.risk(2)[..., 0], expit(draws["intercept"] + 2 * draws["slope"]))
    assert (fit.covariate.label, fit.true.sizes["subject"]) == ("log dose", 20)


@pytest.mark.filterwarnings("ignore:The chains may not")
def test_row_order_and_units_do_not_matter():
    def slope(rows, scale=1.0, shift=0.0):
        u, true = pd.DataFrame(scale * U[rows] + shift), scale * TRUE[rows] + shift
        fit = mrf.fit_measurement_error(list(Y[rows]), u, true, prior="normal", **TINY)
        return scale * fit.idata["posterior"]["slope"]

    rows = np.arange(400)
    assert_array_equal(slope(rows[::-1]), expected := slope(rows))
    assert_allclose(slope(rows, 1e6, 1e9), expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The chains may not")
@pytest.mark.parametrize("known", [False, True])
def test_replicates_or_a_known_error_stand_in_for_a_validation_group(known):
    u = 2 * (U - 1)
    options = {"error_sigma": 1.0, "surrogate": u[:, 0]} if known else {"surrogate": u}
    fit = mrf.fit_measurement_error(Y, **options, **TINY | {"draws": 200, "tune": 100})
    slope = fit.idata["posterior"]["slope"]
    assert abs(slope.mean() - 1.15) < 4 * slope.std() < 1.5
    assert "error_slope" not in fit.idata["posterior"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": 2 * Y}, "neither 0 nor 1"),
        ({"surrogate": U[1:]}, "each of the 400 subjects"),
        ({"surrogate": np.ones(400)}, "must differ"),
        ({"surrogate": U[:, 0], "true": None}, "Nothing shows the size"),
        ({"true": np.where(np.arange(400) < 2, X, np.nan)}, "calibrate=False"),
        ({"true": np.full(400, np.inf)}, "infinite"),
        ({"surrogate": -U, "error": "lognormal"}, "zero or negative"),
        ({"covariates": np.ones(400)}, "constant"),
        ({"covariates": {"age": TRUE}}, "'age' are missing"),
        ({"error": "cauchy"}, "error must be one of"),
        ({"prior": "flat"}, "prior must be one of"),
        ({"error_sigma": 0}, "must be positive"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_measurement_error(**{"y": Y, "surrogate": U, "true": TRUE} | change)
