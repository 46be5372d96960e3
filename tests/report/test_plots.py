import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

from pymc_mrf import Partition
from pymc_mrf.report import DensityFit, Observations, plot_densities
from pymc_mrf.report.layers import Layers

AWKWARD = "cost ($) <b>a_b$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def rendered(collection):
    figure = collection.get_viz("figure")
    figure.canvas.draw()
    return figure


def layers_of(fit, kind="pdf", limits=(0, 8)):
    return Layers(fit, kind, limits, 0.9, False)


@pytest.fixture
def exact_fit(make_tree):
    """Return a function that makes a fit with no uncertainty: a known distribution on cells."""

    def make(truth, edges, observed=None, **options):
        nu = np.log(np.diff(truth.cdf(edges)))
        idata = make_tree(np.tile(nu, (4, 1)))
        return DensityFit.from_idata(idata, Partition(edges), observed=observed, **options)

    return make


@pytest.mark.parametrize("kind", ["pdf", "cdf"])
@pytest.mark.parametrize("simultaneous", [False, True])
def test_the_plot_shows_the_curve_its_band_and_draws(fit, kind, simultaneous):
    options = {"ci_prob": 0.5, "simultaneous": simultaneous}
    collection = fit.plot(kind, num_samples=7, **options)
    assert isinstance(collection, az.PlotCollection)
    x, y = collection.get_viz("dist").get_data()
    band = fit.band(x, kind=kind, **options)
    assert_allclose(y, getattr(fit, kind)(x), atol=1e-14)
    outline = collection.get_viz("credible_interval").get_paths()[0].vertices
    assert set(outline[:, 1]) == {*band["lower"].values, *band["upper"].values}
    assert len(collection.get_viz("sample_curves").get_segments()) == 7
    assert "50%" in rendered(collection).axes[0].get_ylabel()


def test_visuals_and_backends(fit):
    visuals = {"dist": {"color": "red"}, "observed_dist": False, "title": {"text": "Wages"}}
    collection = fit.plot(visuals=visuals, xlim=(1, None))
    assert collection.get_viz("dist").get_color() == "red"
    assert collection.get_viz("dist").get_xdata()[0] == 1
    assert "observed_dist" not in collection.viz
    assert rendered(collection).axes[0].get_title() == "Wages"
    assert fit.plot(backend="none").get_viz("dist")["function"] == "line"


def test_mistakes_are_named(fit):
    for options, message in (
        ({"visuals": {"band": False}}, "Choose from"),
        ({"kind": "hist"}, "kind must be"),
        ({"num_samples": -1}, "num_samples"),
        ({"xlim": (1e3, None)}, "both ends"),
    ):
        with pytest.raises(ValueError, match=message):
            fit.plot(**options)
    with pytest.raises(TypeError, match="map names to fits"):
        plot_densities([fit])
    assert not plt.get_fignums()


@pytest.mark.parametrize("options", [{}, {"cols": ["fit"]}])
def test_names_are_shown_as_typed(fit, options):
    fit = DensityFit.from_idata(fit.idata, fit.cells, label=AWKWARD)
    names = [r"$\broken{$", "_hidden", 3]
    figure = rendered(plot_densities(dict.fromkeys(names, fit), **options))
    literal = {text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()}
    assert {AWKWARD, *map(str, names)} <= literal


def test_prior_against_posterior(fit, dirichlet_tree):
    vague = dirichlet_tree(np.full(6, 0.5), group="prior")
    prior = DensityFit.from_idata(vague, fit.cells, smooth=fit.smooth)
    fit.idata["prior"] = vague["prior"]
    for collection in (fit.plot(prior=True), fit.plot(prior=prior)):
        for name, expected in (("prior", prior), ("posterior", fit)):
            x, y = collection.get_viz("dist", fit=name).get_data()
            assert_allclose(y, expected.pdf(x))
        assert rendered(collection).axes[0].get_xlim()[1] < 2 * fit.ppf(0.999)


def test_a_heavy_tail_leaves_the_bulk_in_view(exact_fit):
    fit = exact_fit(stats.cauchy, np.sinh(np.linspace(-20, 20, 300)), [0, 1, 1e8], smooth=True)
    first, last = rendered(fit.plot()).axes[0].get_xlim()
    assert -15 < first < -5
    assert 5 < last < 15


def test_point_masses_are_marked_and_left_out_of_the_bars(with_zeros, values):
    texts = [text.get_text().strip() for text in rendered(with_zeros.plot()).axes[0].texts]
    assert texts == ["P(0) = 0.2"]
    edges, height = layers_of(with_zeros).histogram
    assert_allclose(height * np.diff(edges), np.histogram(values, edges)[0] / 250)
    x, y, _ = layers_of(with_zeros, "cdf").ecdf()
    assert_allclose(y, 0.2 + 0.8 * np.mean(values <= x[:, None], axis=1))


def test_brackets_are_the_bars(fit):
    fit = DensityFit.from_idata(
        fit.idata, fit.cells, counts=[0, 6, 3, 1], brackets=[0, 1, 2.5, 4, np.inf]
    )
    edges, height = layers_of(fit).histogram
    assert_allclose(edges, [0, 1, 2.5, 4])
    assert_allclose(height, [0, 0.4, 0.2])
    assert_allclose(layers_of(fit, "cdf").ecdf()[1], [0, 0, 0.6, 0.9], atol=1e-12)


@pytest.mark.parametrize("form", ["whole", "rounded", "truncated", "censored"])
def test_bars_of_flat_data_are_flat(exact_fit, form):
    x = np.arange(0.5, 100)
    fine = np.arange(0.005, 100, 0.01)
    rows = {
        "whole": Observations(x, x, 5),
        "rounded": Observations(x - 0.5, x + 0.5, 5),
        "truncated": Observations(fine[4000:], fine[4000:], least=40),
        "censored": Observations(np.minimum(fine, 70), np.where(fine < 70, fine, np.inf)),
    }[form]
    fit = exact_fit(stats.uniform(0, 100), np.linspace(0, 100, 5), rows, smooth=True)
    _, height = layers_of(fit, limits=(0, 100)).histogram
    assert 5 < height.size < 70
    assert_allclose(height, 0.01, rtol=0.01)  # a bar holds over a hundred of the fine values


@pytest.mark.parametrize("kind", ["pdf", "cdf"])
@pytest.mark.parametrize(
    "observed", [None, [2.0], [2.0] * 5, [0, 0], Observations(0, np.inf), Observations(1, 2, 0.3)]
)
def test_degenerate_data_still_plot(with_zeros, kind, observed):
    fit = DensityFit.from_idata(
        with_zeros.idata.drop_nodes(["density", "observed_data"]),
        with_zeros.cells,
        observed=observed,
        atoms=[0],
    )
    assert np.isfinite(rendered(fit.plot(kind)).axes[0].get_ylim()).all()


@pytest.mark.parametrize("label", ["weekly wage (USD)", AWKWARD, "km/h", "draw"])
def test_arviz_plots_the_predictive_check(fit, label):
    fit = DensityFit.from_idata(fit.idata, fit.cells, label=label)
    assert len(rendered(az.plot_ppc_dist(fit.idata)).axes[0].lines) == 50 + 1


def test_a_crowded_plot_thins_the_draws_and_keeps_the_curves(fit):
    def first_curve(count):
        collection = plot_densities(dict.fromkeys(range(count), fit), xlim=(0, 8))
        return rendered(collection).axes[0].lines[0].get_ydata()

    whole, thinned = first_curve(2), first_curve(9)
    assert not np.array_equal(whole, thinned)
    assert_allclose(thinned, whole, rtol=0.05)
