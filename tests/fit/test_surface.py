import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_mrf as mrf
from benchmarks.surfaces import DENSITIES
from pymc_mrf.fit.unrounding import steps_of, unrounded

pytestmark = pytest.mark.filterwarnings("ignore:The chains may not", "ignore:The Pareto shape")
ODD = "cost ($) <b>a_b$"
TRUTH = DENSITIES["far modes"]
POINTS = TRUTH.rvs(1000, np.random.default_rng(0))
QUICK = {"cells": 24, "chains": 1, "draws": 150, "tune": 60, "random_seed": 1}
MESH = mrf.Grid(np.linspace(-2, 8, 161), np.linspace(0, 140, 161))


@pytest.fixture(scope="module")
def fit():
    return mrf.fit_density(pd.DataFrame(POINTS, columns=[ODD, "wait"]), **QUICK)


def test_the_density_is_normalised_and_beats_the_kernel_estimate(fit):
    ours, exact = fit.pdf(MESH.centres), TRUTH.pdf(MESH.centres)
    theirs = stats.gaussian_kde(POINTS.T)(MESH.centres.T)
    assert ours @ MESH.areas == pytest.approx(1, abs=2e-3)
    assert np.sum((ours - exact) ** 2) < 0.7 * np.sum((theirs - exact) ** 2)
    assert np.isfinite(fit.logpdf([1e9, -1e9]))


def test_draws_cdf_marginals_contours_and_moments_agree(fit):
    new, error = fit.rvs(40_000, random_state=1), 5 * 0.5 / np.sqrt(40_000)
    assert fit.cdf([4.2, 78]) == pytest.approx(np.all(new <= [4.2, 78], axis=1).mean(), abs=error)
    assert fit.marginal(0).cdf(2.1) == pytest.approx(np.mean(new[:, 0] <= 2.1), abs=error)
    assert fit.marginal("wait").cdf(80) == pytest.approx(fit.cdf([np.inf, 80]), abs=2e-3)
    assert np.mean(fit.pdf(new) > fit.contour_levels(0.8)) == pytest.approx(0.8, abs=error)
    assert fit.draws.correlation().mean() == pytest.approx(np.corrcoef(new.T)[0, 1], abs=0.01)
    np.testing.assert_allclose(fit.draws.std().mean(("chain", "draw")), new.std(axis=0), rtol=0.02)
    np.testing.assert_allclose(fit.draws.pdf(new[:3]).mean(("chain", "draw")), fit.pdf(new[:3]))
    assert "mean[wait]" in fit.summary().index


def test_units_and_row_order_do_not_matter(fit):
    scale, shift = np.array([1e-6, 1e5]), np.array([0, 1e9])
    other = mrf.fit_density((POINTS * scale + shift)[::-1].tolist(), **QUICK)
    assert np.array_equal(
        other.model["counts"].tag.observations.data, fit.model["counts"].tag.observations.data
    )
    band = fit.band(POINTS[:20])
    gap = np.abs(other.pdf(POINTS[:20] * scale + shift) * scale.prod() - band["mean"])
    assert np.all(gap < (band["upper"] - band["lower"]) / 4)


def test_loo_is_near_the_score_of_new_points_and_ranks_fits(fit):
    loo, new = fit.loo(), TRUTH.rvs(20_000, np.random.default_rng(1))
    # The truth's own score takes out the luck of the sample.
    loss = np.mean(np.log(TRUTH.pdf(POINTS))) - loo.elpd / len(POINTS)
    assert loss == pytest.approx(np.mean(np.log(TRUTH.pdf(new)) - fit.logpdf(new)), abs=0.03)
    coarse = mrf.fit_density(POINTS, **(QUICK | {"cells": (4, 5)}))
    assert az.compare({"coarse": coarse.loo(), "fine": loo}).index[0] == "fine"
    assert "Raise cells" in repr(coarse)


def test_bounds_hold_all_the_mass_with_no_dip():
    x = np.column_stack(
        [
            stats.uniform.rvs(size=10_000, random_state=1),
            stats.expon.rvs(size=10_000, random_state=2),
        ]
    )
    fit = mrf.fit_density(x, support=((0, 1), (0, None)), **QUICK)
    probes = np.array([[0, 1], [1, 1], [0.5, 0], [0.5, 2]])
    np.testing.assert_allclose(fit.pdf(probes), np.exp(-probes[:, 1]), rtol=0.15)
    assert fit.pdf([[1.001, 1], [0.5, -1e-9]]).tolist() == [0, 0]
    assert fit.marginal(0).support() == (0, 1)
    assert fit.rvs(1000, random_state=1).min() >= 0


def test_rounded_values_are_spread_with_neither_comb_nor_steps():
    rng = np.random.default_rng(0)
    rounded = np.round(rng.normal(size=200_000) / 0.7) * 0.7
    assert steps_of(np.column_stack([rounded, rng.random(rounded.size)]), None) == pytest.approx(
        [0.7, 0]
    )
    edges = np.linspace(-1.75, 1.75, 21)
    seen = np.histogram(unrounded(rounded, 0.7, rng), edges)[0] / rounded.size
    np.testing.assert_allclose(seen, np.diff(stats.norm.cdf(edges)), rtol=0.08)


def test_it_plots_and_loads_with_its_names_as_typed(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = mrf.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.logpdf(POINTS), fit.logpdf(POINTS))
    label = loaded.plot().get_viz("figure").axes[0].xaxis.label
    assert (label.get_text(), label.get_parse_math()) == (ODD, False)
    assert "&lt;b&gt;" in loaded._repr_html_()
    plt.close("all")


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[1, 2], [2, np.nan], [3, 1]], {}, r"missing.*position \(1, 1\)"),
        ([[1, 2], [2, 2], [3, 2]], {}, "both columns must vary"),
        (POINTS[:, :1] * [1, 2], {}, "on a line"),
        (POINTS, {"support": (0, 1)}, "bounds for each"),
        (POINTS, {"support": ((0, 1), None)}, "outside the support"),
        (POINTS, {"cells": 5000}, "at most 250,000"),
        (POINTS, {"cells": mrf.Grid([0, 1, 9], [0, 200])}, "must be even"),
        (POINTS, {"frequencies": [1, 2]}, "each of the 1000 rows"),
        (POINTS, {"label": "x"}, "two different names"),
        (POINTS, {"constraints": mrf.Unimodal()}, "constraints applies to densities on the line"),
        (POINTS, {"mean": 0}, "mean applies"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_density(x, **options)
