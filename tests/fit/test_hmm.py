from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymc_mrf as mrf

SAVED = Path(__file__).parents[1] / "report" / "saved" / "hmm_1.nc"
LABEL = "cost ($) <b>a_b$"
PATH = np.repeat([0, 1, 0, 1, 0, 1], [30, 20, 25, 15, 20, 10])
DATES = pd.date_range("2020-01-01", periods=PATH.size, name="day")
EXPOSURE = np.linspace(1, 3, PATH.size)
COUNTS = np.random.default_rng(1).poisson(np.array([2, 9])[PATH] * EXPOSURE)
NOISE = np.random.default_rng(2).standard_normal(PATH.size)


@pytest.fixture(scope="module")
def fit():
    counts = pd.Series(COUNTS, DATES, name=LABEL)
    return mrf.fit_hmm(counts, exposure=EXPOSURE, chains=2, random_seed=1)


def test_two_regimes_are_found(fit):
    assert fit.k_probabilities()[2] > 0.8
    table = fit.summary(ci_prob=0.999)
    assert np.all((table["rate_lower"] < [2, 9]) & (table["rate_upper"] > [2, 9]))
    assert np.mean(fit.states() == PATH) > 0.97
    assert fit.states().index.equals(DATES)
    np.testing.assert_allclose(fit.transition().sum(axis=1), 1)
    np.testing.assert_allclose(fit.band()["mean"][[10, 40]], table["rate"], rtol=0.05)
    assert not fit.notes


def test_a_forecast_leaves_the_last_state_for_the_long_run(fit):
    ahead, table = fit.forecast(100, exposure=2, random_seed=1), fit.summary()
    expected = 2 * np.array([fit.transition().loc[1], table["share"]]) @ table["rate"]
    np.testing.assert_allclose(ahead.mean(("chain", "draw"))[[0, -1]], expected, rtol=0.08)


def test_rows_are_put_in_time_order(fit):
    order = np.random.default_rng(1).permutation(PATH.size)
    options = {"times": DATES[order], "exposure": EXPOSURE[order], "chains": 2}
    other = mrf.fit_hmm(list(COUNTS[order]), random_seed=1, **options)
    pd.testing.assert_frame_equal(other.summary(), fit.summary())


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 1e9)])
def test_states_that_differ_only_in_spread_are_told_apart(scale, shift):
    values = shift + scale * NOISE * np.array([1, 8])[PATH]
    values[5] = np.nan
    fit = mrf.fit_hmm(values, family="normal", states=2, unobserved=[5], random_seed=1)
    np.testing.assert_allclose(fit.summary()["sigma"] / scale, [1, 8], rtol=0.3)
    assert np.mean(fit.states() == PATH) > 0.9
    assert fit.k_probabilities().to_dict() == {2: 1}


def test_ties_do_not_become_states():
    fit = mrf.fit_hmm(np.round(0.6 * NOISE + 4 * PATH), family="normal", chains=2, random_seed=1)
    assert fit.notes == ("Some values are tied, so all are taken as rounded to 1.",)
    assert fit.k_probabilities().idxmax() == 2
    np.testing.assert_allclose(fit.summary()["sigma"], 0.6, rtol=0.3)


def test_a_low_cap_warns():
    with pytest.warns(UserWarning, match="at the cap max_states=3"):
        mrf.fit_hmm(np.repeat([1, 30, 100, 300, 900], 8), max_states=3, chains=2, random_seed=1)


@pytest.mark.real_data
def test_earthquake_rates_are_near_the_published_maximum(data_folder):
    counts = pd.read_csv(data_folder / "earthquakes.csv")["count"]
    rates = mrf.fit_hmm(counts, states=3, random_seed=1).summary()["rate"]
    np.testing.assert_allclose(rates, [13.146, 19.721, 29.714], rtol=0.02)


@pytest.mark.parametrize("kind", ["level", "states", "k"])
def test_plots(fit, kind):
    figure = fit.plot(kind).get_viz("figure")
    figure.canvas.draw()
    plt.close(figure)
    assert figure.axes[0].get_ylabel().startswith(LABEL if kind == "level" else "Probability")


def test_saving_keeps_every_answer(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = mrf.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.state_probabilities(), fit.state_probabilities())
    assert "&lt;b&gt;" in loaded._repr_html_()


def test_a_saved_file_still_loads():
    assert mrf.load(SAVED).states().tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, np.nan], {}, "list them in unobserved"),
        ([1, 2.5], {}, 'Try family="normal"'),
        ([1, -2], {}, "negative"),
        ([], {}, "no observed value"),
        ([1, 2], {"states": 0}, "states must be a whole number"),
        ([1, 2], {"family": "gamma"}, "family must be"),
        ([1, 2], {"family": "normal", "exposure": 2}, "exposure does not apply"),
        ([1, 2], {"unobserved": [7]}, "mask or indices"),
        ([2, 2], {"family": "normal"}, "no scale"),
    ],
)
def test_bad_input_is_refused(values, options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_hmm(values, **options)
