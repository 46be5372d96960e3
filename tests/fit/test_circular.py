import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import pymc_mrf as mrf

PARTS = [stats.vonmises(4, 0), stats.vonmises(10, 2.5)]
ANGLES = np.concatenate([part.rvs(1000, random_state=i) for i, part in enumerate(PARTS)])
TURN = np.linspace(-np.pi, np.pi, 721)


@pytest.fixture(scope="module")
def fit():
    return mrf.fit_density(ANGLES % (2 * np.pi), period=2 * np.pi, random_seed=1)


def test_the_density_is_periodic_normalised_and_near_the_truth(fit):
    truth = sum(part.pdf(TURN) for part in PARTS) / 2
    np.testing.assert_allclose(fit.pdf(TURN + 6 * np.pi), fit.pdf(TURN))
    assert fit.pdf(-1e-9) == pytest.approx(fit.pdf(1e-9))
    assert np.trapezoid(fit.pdf(TURN), TURN) == pytest.approx(1, abs=1e-3)
    band = fit.band(TURN, ci_prob=0.99)
    assert np.mean((band["lower"] < truth) & (truth < band["upper"])) > 0.9
    assert not fit.notes


def test_arcs_draws_and_moments_agree(fit):
    new, error = fit.rvs(40_000, random_state=1), 5 / np.sqrt(40_000)
    assert fit.cdf(fit.support()) == pytest.approx([0, 1])
    assert fit.cdf(1) - fit.cdf(-1) == pytest.approx(
        np.mean(np.cos(new) > np.cos(1)), abs=error / 2
    )
    vectors = fit.draws.resultant() * np.exp(1j * fit.draws.mean())
    assert abs(vectors.mean() - np.exp(1j * new).mean()) < error
    assert fit.loo().elpd == pytest.approx(fit.logpdf(ANGLES).sum() - 11, abs=6)


def test_compass_points_give_a_smooth_density_whose_mean_may_be_north():
    points, truth = np.arange(45, 361, 45), stats.vonmises(1)
    counts = np.round(20_000 * np.diff(truth.cdf(np.radians(np.arange(22.5, 383, 45)))))
    fit = mrf.fit_density(points, frequencies=counts, period=360, random_seed=1)
    np.testing.assert_allclose(np.degrees(fit.pdf(np.degrees(TURN))), truth.pdf(TURN), rtol=0.1)
    assert "steps of 45" in fit.notes[0]
    assert fit.draws.mean().std() < 2
    bars = fit.plot(polar=True).get_viz("figure").axes[0].patches
    assert [bar.get_height() * 45 for bar in bars] == pytest.approx(
        np.roll(counts, 1) / counts.sum()
    )
    plt.close("all")


def test_a_narrow_peak_is_resolved():
    truth = stats.norm(0, 0.01)
    fit = mrf.fit_density(truth.rvs(2000, random_state=1), period=24, random_seed=1)
    np.testing.assert_allclose(fit.pdf([-0.01, 0, 0.01]), truth.pdf([-0.01, 0, 0.01]), rtol=0.15)
    assert fit.support() == (-12, 12)


def test_it_plots_and_loads(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    x, y = mrf.load(tmp_path / "fit.nc").plot().get_viz("figure").axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, fit.pdf(x))
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": 0}, "length of one turn"),
        ({"period": True}, "length of one turn"),
        ({"support": (0, 1)}, "support applies"),
        ({"x": [2, 26]}, "give the step as rounding"),
        ({"x": [[1, 2]]}, "one column"),
        ({"rounding": [1, 2]}, "one step"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_density(**({"x": [1, 2, 3], "period": 24} | options))
