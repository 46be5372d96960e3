"""`fit_regression` and its result."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import pymc_mrf as mrf
from tests.checks import Z_LIMIT, effective_size

MENARCHE = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "menarche.csv")
RNG = np.random.default_rng(1)
X = RNG.uniform(0, 3, 600)
DOSE = 10 * X + RNG.normal(50, 5, 600)
Y = np.sin(2 * X) + 0.04 * DOSE + RNG.normal(0, 0.3, 600)
GRID = np.linspace(0.1, 2.9, 15)


def assert_covers(draws, truth):
    draws = np.asarray(draws)
    assert np.all(np.abs(draws.mean((0, 1)) - truth) < 4 * draws.std((0, 1)))


@pytest.fixture(scope="module")
def partly_linear():
    return mrf.fit_regression(X, Y, covariates={"dose": DOSE}, random_seed=1)


def test_a_curve_a_correlated_slope_and_the_noise_are_recovered(partly_linear):
    curve, posterior = (
        partly_linear.draws.predict(GRID, {"dose": 60}),
        partly_linear.idata.posterior,
    )
    assert_covers(curve, np.sin(2 * GRID) + 2.4)
    assert_covers(posterior["slope"], 0.04)
    assert_covers(posterior["sigma"], 0.3)
    assert curve.std(["chain", "draw"]).max() < 0.1
    assert {"sigma", "slope[dose]", "precision"} <= {*partly_linear.summary().index}


def test_units_and_row_order_do_not_matter(partly_linear):
    x, y, dose = (
        (1e6 * X + 1e9)[::-1],
        (1e-6 * Y - 5)[::-1],
        pd.Series(1e5 * DOSE[::-1], name="dose"),
    )
    other = mrf.fit_regression(x, y, covariates=dose, random_seed=1)
    ours = partly_linear.draws.predict(GRID, 60).values[0]
    theirs = 1e6 * (other.draws.predict(1e6 * GRID + 1e9, 6e6).values[0] + 5)
    error = ours.std(axis=0) * np.sqrt(1 / effective_size(ours) + 1 / effective_size(theirs))
    assert np.all(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < Z_LIMIT * error)
    np.testing.assert_allclose(theirs.std(axis=0), ours.std(axis=0), rtol=0.2)


def test_the_menarche_curve_is_monotone_and_fits():
    age, n, reached = MENARCHE.T.to_numpy()
    fit = mrf.fit_regression(
        age, reached, family="binomial", trials=n, constraints=mrf.Increasing(), random_seed=1
    )
    grid = np.linspace(age.min(), age.max(), 500)
    assert fit.draws.link(grid).diff("x").min() >= 0
    p = fit.predict(age)
    saturated, fitted = (stats.binom.logpmf(reached, n, q).sum() for q in (reached / n, p))
    median = np.interp(0.5, fit.predict(grid), grid)
    print(f"deviance {2 * (saturated - fitted):.1f}, median age {median:.2f}")
    # Logistic regression on age has a deviance of 26.7 and a median of 13.01.
    assert 2 * (saturated - fitted) < 26.7
    assert median == pytest.approx(13.01, abs=0.1)


def test_binary_responses_beyond_the_data():
    y = np.random.default_rng(2).random(600) < expit(2 * X - 3)
    fit = mrf.fit_regression(X, y, family="binomial", x_range=(0, 4), random_seed=1)
    assert_covers(fit.draws.link([*GRID, 4]), 2 * np.append(GRID, 4) - 3)
    with pytest.raises(ValueError, match="wider x_range"):
        fit.predict(4.1)


def test_concave_counts_over_dates_with_exposure():
    days, exposure = pd.date_range("2020-01-01", periods=60), np.arange(60) % 7 * 10.0
    log_rate = -(((np.arange(60) - 25) / 20) ** 2)
    y = np.random.default_rng(2).poisson(exposure * np.exp(log_rate))
    shapes = [mrf.LogConcave(), mrf.Decreasing(lower=days[30])]
    fit = mrf.fit_regression(
        days, y, family="poisson", exposure=exposure, constraints=shapes, random_seed=1
    )
    drawn = fit.draws.link(days)
    assert_covers(drawn, log_rate)
    assert drawn.diff("x", 2).max() < 1e-9
    assert drawn[..., 30:].diff("x").max() <= 0
    assert np.array_equal(drawn["x"], days)
    (axes,) = fit.plot().get_viz("figure").axes
    assert axes.get_ylabel().startswith("Rate of y")
    plt.close("all")


def test_the_cells_steps_do_not_pass_for_noise():
    x = np.linspace(0, 1, 2000)
    fit = mrf.fit_regression(x, x + np.random.default_rng(2).normal(0, 0.002, 2000), random_seed=1)
    assert_covers(fit.idata.posterior["sigma"], 0.002)


def test_known_errors_weigh_the_rows():
    sigma = np.tile([0.01, 10], 20)
    y = 1 + np.random.default_rng(2).normal(0, sigma)
    fit = mrf.fit_regression(np.arange(40), y, sigma=sigma, random_seed=1)
    assert_covers(fit.draws.predict([5, 20]), 1)
    assert fit.draws.predict(20).std() < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1, np.nan, 0, 2]}, "values of y are missing"),
        ({"y": [1, 2]}, "y needs one value for each of the 4 rows"),
        ({"x": [2, 2, 2, 2]}, "two distinct values"),
        ({"y": [1, 3, 5, 7]}, "no noise"),
        ({"y": [4, 4, 4, 4]}, "no noise"),
        ({"family": "gamma"}, "family must be one of"),
        ({"trials": 5}, 'trials needs family="binomial"'),
        ({"family": "binomial"}, "above their trials"),
        ({"family": "binomial", "y": [0.1, 0.5, 0.5, 1]}, "not shares or rates"),
        ({"family": "poisson", "exposure": [0, 1, 1, 1]}, "positive with no exposure"),
        ({"sigma": 0}, "sigma are zero or negative"),
        ({"x_range": (0, 2)}, "outside x_range"),
        ({"cells": mrf.Partition([0, 1, 2, np.inf])}, "must be finite"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_regression(**{"x": [0, 1, 2, 3], "y": [1, 3, 0, 2]} | options)
