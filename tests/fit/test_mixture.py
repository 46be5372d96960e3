import pickle
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_mrf as mrf
from pymc_mrf.fit import mixture as fitting
from tests.checks import INTERPRETED
from tests.mixtures.cases import assert_same_means

LABEL = "cost ($) <b>a_b$"
GROUP = np.random.default_rng(0).permutation(np.repeat(np.arange(5), 20))
FIVE = 10 * GROUP + np.random.default_rng(1).standard_normal(100)
SHORT = {"draws": 500, "chains": 2, "tune": 100, "random_seed": 1}
SAVED = Path(__file__).parents[1] / "report" / "saved"
unconverged = pytest.mark.filterwarnings("ignore:The chains may not")
TINY = {"draws": 20, "chains": 1, "tune": 20, "random_seed": 1}


@pytest.fixture(scope="module", params=["finite", "dirichlet-process"])
def fit(request):
    return mrf.fit_mixture(pd.Series(FIVE, name=LABEL), request.param, random_seed=1)


def test_five_groups_are_found_with_no_false_alarm(fit):
    table, posterior = fit.k_probabilities(occupied=True), fit.idata["posterior"]
    assert fit.notes == ()
    assert table.idxmax() == 5
    assert_allclose(table.sum(), 1)
    assert (posterior["occupied"] <= posterior["k"]).all()
    assert ("sticks" in posterior) != bool((posterior["occupied"] < posterior["k"]).any())
    assert_allclose(fit.modes(), 10 * np.arange(5), atol=0.8)
    assert fit.summary(round_to=3).loc["k", "r_hat"] <= 1.01
    assert_allclose(fit.cdf(fit.ppf([0.1, 0.5])), [0.1, 0.5])


def test_coclustering_follows_the_groups_in_the_order_given(fit):
    together, same = fit.coclustering().values, GROUP[:, None] == GROUP
    assert together[same].mean() > 0.8
    assert together[~same].max() < 0.1
    assert_allclose(fit.coclustering([7, 2]), together[np.ix_([7, 2], [7, 2])])


def test_a_fit_saves_loads_and_shows_its_label_as_typed(fit, tmp_path):
    fit = type(fit)(fit.idata.isel(draw=slice(40)))
    fit.save(tmp_path / "fit.nc")
    for again in mrf.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert repr(again) == repr(fit)
        assert_array_equal(again.logpdf([3.0, 1e3]), fit.logpdf([3.0, 1e3]))
    assert "&lt;b&gt;" in fit._repr_html_()
    for kind in ("pdf", "cdf", "k", "coclustering"):
        figure = fit.plot(kind).get_viz("figure")
        figure.canvas.draw()
        assert figure.axes[0].get_xlabel().startswith("Components" if kind == "k" else LABEL)
        plt.close(figure)


def test_the_kept_file_gives_its_answers():
    fit = mrf.load(SAVED / "version_1_mixture.nc")
    w, means, sigmas = (fit.idata["posterior"][v].values for v in ("weights", "means", "sigmas"))
    assert_allclose(fit.pdf(9.0), np.sum(w * stats.norm.pdf(9.0, means, sigmas), axis=-1).mean())
    assert fit.coclustering().shape == (12, 12)
    assert (fit.label, fit.model) == ("length", None)


@pytest.mark.filterwarnings("ignore:The Pareto shape", "ignore:Estimated shape")
def test_compare_ranks_it_against_the_other_densities():
    x = np.random.default_rng(2).normal(np.resize([0, 6], 150))
    fits = {
        "mixture": mrf.fit_mixture(x, **SHORT),
        "field": mrf.fit_density(x[::-1], random_seed=1),
        "tree": mrf.fit_partition(x, **SHORT),
        "one normal": mrf.fit_mixture(x, k=1, **SHORT),
    }
    scores = {name: fit.loo() for name, fit in fits.items()}
    assert az.compare(scores).index[-1] == "one normal"
    truth = np.log(stats.norm.pdf(x[:, None], [0, 6]).mean(axis=1)).sum()
    assert truth - 8 < scores["mixture"].elpd < truth + 2


@pytest.mark.parametrize("prior", ["finite", "dirichlet-process"])
def test_a_low_cap_warns_and_high_ones_agree(prior):
    with pytest.warns(UserWarning) as caught:
        low = mrf.fit_mixture(FIVE, prior, max_components=3, **TINY)
    assert any("max_components=3" in str(warning.message) for warning in caught)
    assert "Raise max_components" in low.notes[-1]
    chains = []
    for cap in (20, 40):
        fit = mrf.fit_mixture(FIVE, prior, max_components=cap, **SHORT | {"draws": 700})
        columns = [fit.idata["posterior"][name] for name in ("k", "occupied", "rate")]
        chains.append(np.dstack([*columns, fit.draws.pdf([0, 14])]).reshape(-1, 5))
    assert_same_means(*chains)


@unconverged
def test_form_order_and_units_do_not_matter():
    x, grid = FIVE.round(), np.array([0.0, 11, 25])
    expected = mrf.fit_mixture(x, **TINY).cdf(grid)
    values, counts = np.unique(x, return_counts=True)
    assert_array_equal(mrf.fit_mixture(x[::-1, None].astype(int), **TINY).cdf(grid), expected)
    assert_array_equal(mrf.fit_mixture(values, frequencies=counts, **TINY).cdf(grid), expected)
    for scale, shift in (1e-6, 0), (1e6, 1e9):
        found = mrf.fit_mixture(scale * x + shift, **TINY).cdf(scale * grid + shift)
        assert_allclose(found, expected, rtol=1e-5)


@unconverged
def test_neither_ties_nor_heaps_draw_a_component_onto_them():
    rng = np.random.default_rng(3)
    x = rng.normal(50, 12, 1500)
    x = np.where(rng.random(1500) < 0.4, 5 * np.round(x / 5), x.round(2))
    fit = mrf.fit_mixture(x, **TINY | {"tune": 100})
    assert "heaped" in fit.notes[1]
    assert fit.modes().size == 1
    assert_allclose(fit.pdf([48, 50]), stats.norm.pdf([48, 50], 50, 12), rtol=0.15)
    with pytest.raises(ValueError, match="no proper posterior"):
        mrf.fit_mixture(x, rounding=0, **TINY)


@unconverged
def test_an_outlier_leaves_the_bulk_resolved():
    fit = mrf.fit_mixture(np.append(np.random.default_rng(4).normal(size=200), 1e9), **SHORT)
    assert_allclose(fit.ppf([0.16, 0.84]), [-1, 1], atol=0.35)
    assert np.isfinite(fit.logpdf([-1e12, 1e5])).all()


def test_counting_a_large_sample_in_intervals_keeps_its_moments():
    rng = np.random.default_rng(5)
    x = np.sort(np.concatenate([rng.normal(0, 0.01, 40_000), rng.gamma(2, 5, 60_000) + 3, [1e9]]))
    centre, width, count = fitting._binned(x, np.zeros(x.size), np.ones(x.size, int))
    assert centre.size <= 4 * fitting.BINS
    assert (centre[-1], width[-1], count.sum()) == (1e9, 0, x.size)
    for part, values in (centre < 1, x[x < 1]), ((centre > 1) & (centre < 1e8), x[40_000:-1]):
        mean = np.average(centre[part], weights=count[part])
        assert abs(mean - values.mean()) < values.std() / np.sqrt(values.size)
        assert width[part][count[part] > 100].max() < 0.5 * values.std()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, np.nan, 3], {}, "position 1"),
        ([1.0], {}, "Give span"),
        ([2.0] * 5, {}, "All the values equal 2"),
        ([1, 2], {"prior": "dp"}, "prior must be one of"),
        ([1, 2], {"concentration": 1}, "belongs to prior='dirichlet-process'"),
        ([1, 2], {"prior": "dirichlet-process", "k": 2}, "belongs to prior='finite'"),
        ([1, 2], {"frequencies": [10**7, 1]}, "takes up to"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_mixture(x, **options)


@pytest.mark.parametrize("prior", ["polya-tree", "dirichlet-process"])
def test_a_partition_fit_is_a_density_fit_that_follows_its_base(prior):
    x = np.random.default_rng(6).exponential(size=300)
    fit = mrf.fit_partition(x, prior, base=stats.expon(), cells=16, **SHORT)
    assert isinstance(fit, mrf.DensityFit)
    assert fit.support() == (0, np.inf)
    assert_allclose(fit.cells.tails[1], 1)
    assert_allclose(fit.cdf([0.5, 2]), stats.expon.cdf([0.5, 2]), atol=0.06)


def test_a_partition_fit_has_the_conjugate_mean():
    options = {"cells": [0, 1, 2, 4], "concentration": 4, "frequencies": [5, 1]} | SHORT
    fit = mrf.fit_partition([0.5, 3], "dirichlet-process", **options)
    assert_allclose(fit.cdf([1, 2]), [0.6, 0.7], atol=5 * 0.15 / np.sqrt(1000))


@pytest.mark.real_data
def test_the_galaxies_have_the_published_posterior_of_k(data_folder):
    x = pd.read_csv(data_folder / "galaxy.csv")["velocity"]
    found = mrf.fit_mixture(x, draws=15_000, random_seed=1).k_probabilities().loc[3:12]
    nmix = [0.061, 0.136, 0.188, 0.195, 0.158, 0.108, 0.067, 0.039, 0.022, 0.012]
    assert_allclose(found, nmix, atol=0.015)


@pytest.mark.filterwarnings("ignore:The chains may not", "ignore:.* at the cap")
def test_no_data_give_the_prior_and_prior_draws_can_be_added():
    fit = mrf.fit_mixture([], span=(0, 1), k=[1, 3], **SHORT)
    assert_allclose(fit.k_probabilities().loc[[1, 2]], [0.25, 0.75], atol=0.07)
    fit = mrf.fit_mixture([0.2, 0.9], "dirichlet-process", expected_clusters=1.5, **TINY)
    options = {"model": fit.model, "random_seed": 1, "compile_kwargs": INTERPRETED}
    fit.idata["prior"] = pm.sample_prior_predictive(200, **options)["prior"]
    assert abs(fit.prior.median() - 0.55) < 0.25
    assert repr(fit.prior).startswith("Prior Dirichlet process")


def test_chains_that_mix_too_slowly_are_run_again_with_thinning(monkeypatch):
    monkeypatch.setattr("pymc_mrf.mixtures.runs.LEAST_CHAIN_WORK", 0)
    monkeypatch.setattr("pymc_mrf.mixtures.runs.LEAST_WORK", 0)
    fit = mrf.fit_mixture(np.random.default_rng(7).gamma(2, size=100), tune=0, random_seed=1)
    assert fit.idata["posterior"].attrs["thinning"] > 1
    assert fit.notes == ()


@pytest.mark.filterwarnings("ignore:The chains may not")
def test_the_process_s_default_cap_rises_to_hold_its_clusters():
    x = np.random.default_rng(0).normal(size=100)
    fit = mrf.fit_mixture(x, "dirichlet-process", concentration=12, **SHORT)
    assert fit.idata["posterior/weights"].shape[-1] == 150
    assert not any("cap" in note for note in fit.notes)
