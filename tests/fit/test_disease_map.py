import pickle

import arviz as az
import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import sparse, stats
from shapely import box

import pymc_mrf as mrf
from pymc_mrf.fit.map_convolution import Convolution
from pymc_mrf.fit.map_data import MapData
from pymc_mrf.fit.map_scores import log_mixed_chance
from pymc_mrf.report.stored_labels import describe_index, restore_index
from tests.checks import Z_LIMIT

ODD = "cost ($) <b>a_b$"
MISSING, EMPTY, ISLAND = "r07", "r08", "r27"


def regions():
    """Return a block of 5 x 5 whose east is at risk, a pair, and an island, in a random order."""
    rng = np.random.default_rng(0)
    x, y = np.vstack([np.argwhere(np.ones((5, 5))), [[6, 0], [6, 1], [6, 3]]]).T
    table = gpd.GeoDataFrame(
        {"expected": 12.0, ODD: rng.normal(500, 100, 28), "east": x > 2},
        geometry=[box(*corner) for corner in zip(x, y, x + 1, y + 1, strict=True)],
        index=pd.Index([ODD, *(f"r{i:02}" for i in range(1, 28))], name="county"),
    )
    table["risk"] = np.exp(1.2 * table["east"] - 0.6 + 0.003 * (table[ODD] - 500))
    table.loc[EMPTY, "expected"] = 0
    cases = pd.Series(rng.poisson(table["expected"] * table["risk"]), table.index)
    table["cases"] = cases.mask(cases.between(1, 4) | (table.index == MISSING))
    return table.sample(frac=1, random_state=rng)


def fit_regions(**options):
    table = regions()
    hidden = pd.Series(1, table.index).mask(table.index == MISSING)
    data = table["cases"], table["expected"], table.sort_index(), table[[ODD]]
    return mrf.fit_disease_map(*data, suppressed=(hidden, 4 * hidden), random_seed=1, **options)


@pytest.fixture(scope="module")
def fit():
    return fit_regions()


def test_the_table_is_on_the_callers_index_and_finds_the_risks(fit):
    table, truth = fit.table(ci_prob=0.99), regions()
    pd.testing.assert_index_equal(table.index, truth.index)
    pd.testing.assert_series_equal(table["observed"], truth["cases"], check_names=False)
    assert truth["risk"].between(table["lower"], table["upper"]).mean() > 0.9
    assert fit.exceedance(1)[truth["risk"] > 2].min() > 0.9
    slope = fit.idata["posterior"]["slope"].sel(covariate=ODD)
    assert abs(slope.mean() - 0.003) < 3 * slope.std()
    assert not fit.notes


def test_regions_without_data_borrow_from_their_neighbours(fit):
    table = fit.table()
    spread = table["sd"] / table["relative_risk"]
    assert spread[[MISSING, EMPTY]].min() > spread.drop([MISSING, EMPTY]).median()
    ratio = (table["relative_risk"] / regions()["risk"])[[MISSING, EMPTY]]
    assert np.all(np.abs(np.log(ratio)) < 2 * spread[ratio.index])


def test_each_component_is_centred_and_the_island_is_free(fit):
    phi = fit.idata["posterior"]["phi"]
    np.testing.assert_allclose(phi[..., :25].sum("region"), 0, atol=1e-6)
    np.testing.assert_allclose(phi[..., 25:27].sum("region"), 0, atol=1e-6)
    assert phi.sel(region=ISLAND).std() > 0.3


def test_boundaries_follow_the_step(fit):
    pairs, east = fit.boundaries(1.6), regions()["east"]
    crossing = east[pairs["first"]].to_numpy() != east[pairs["second"]].to_numpy()
    assert pairs["probability"][crossing].mean() > 0.3 + pairs["probability"][~crossing].mean()
    assert fit.boundaries(1)["probability"].min() == 1


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_compares_the_models(fit):
    fits = {
        "bym2": fit,
        "bym": fit_regions(model="bym", priors={"intercept": pm.Normal.dist(0, 9)}),
    }
    by_loo = az.compare({name: other.loo() for name, other in fits.items()})
    by_tree = az.compare({name: other.idata for name, other in fits.items()})
    np.testing.assert_allclose(by_loo["elpd"], by_tree["elpd"], atol=1)
    assert fit.loo().n_data_points == 26
    assert "sigma_spatial" in fits["bym"].summary().index


def test_a_saved_fit_gives_the_same_answers_and_maps(fit, tmp_path):
    fit.save(tmp_path / "map.nc")
    for other in (mrf.load(tmp_path / "map.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(other.table(), fit.table())
        pd.testing.assert_frame_equal(other.boundaries(), fit.boundaries())
        assert repr(other) == repr(fit)
        shaded = other.plot("boundaries").get_viz("figure").axes[0].collections[0]
        np.testing.assert_allclose(shaded.get_array(), fit.table()["relative_risk"].sort_index())
    plt.close("all")


def test_other_polygons_are_matched_by_label(fit):
    drawn = [fit.plot(shapes, "exceedance", threshold=2) for shapes in (None, regions())]
    first, second = (plot.get_viz("figure").axes[0].collections[0] for plot in drawn)
    for one, other in zip(first.get_paths(), second.get_paths(), strict=True):
        np.testing.assert_array_equal(one.vertices, other.vertices)
    plt.close("all")


def test_names_show_as_typed_in_the_chart_and_in_html(fit):
    idata = fit.idata.copy()
    idata["fit"] = idata["fit"].to_dataset().drop_vars("vertices")
    figure = mrf.DiseaseMapFit(idata).plot().get_viz("figure")
    (label,) = [text for text in figure.axes[0].get_yticklabels() if text.get_text() == ODD]
    assert not label.get_parse_math()
    assert "&lt;b&gt;a_b$" in fit._repr_html_()
    plt.close("all")


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["01001", "01003"], name="fips"),
        pd.Index([36061000100, 2]),
        pd.Index([(0, 1), "a"], tupleize_cols=False),
        pd.CategoricalIndex(["a", "b"]),
        pd.MultiIndex.from_tuples([("NC", 1), ("SC", 1)], names=["state", None]),
    ],
)
def test_an_index_survives_storage(index):
    pd.testing.assert_index_equal(restore_index(describe_index(index)), index)


@pytest.mark.parametrize("intercept", [pm.Normal.dist(1, 0.3), pm.Laplace.dist(1, 0.3)])
def test_the_integrated_effect_is_normal_given_the_other_risks(intercept):
    """Under the prior, each standardised log risk must be independent of all the others."""
    rng, size = np.random.default_rng(0), 20_000
    graph = mrf.Graph.from_edges([(0, 1), (1, 2), (2, 3), (1, 3), (4, 5)], 7)
    convolution = Convolution.on("bym2", graph)
    model = convolution.build(MapData.read(np.ones(7), 1, graph), {"intercept": intercept})
    covariance = np.linalg.pinv(sparse.csgraph.laplacian(convolution.graph.adjacency).toarray())
    covariance[6, 6] = 1
    phi, theta = rng.multivariate_normal(np.zeros(7), covariance, size), rng.normal(size=(size, 7))
    level = getattr(rng, intercept.owner.op.name)(1, 0.3, size)
    log_risk = level[:, None] + 2 * (np.sqrt(0.7) * phi + np.sqrt(0.3) * theta)
    vectors = {"phi": phi, "theta": theta, "relative_risk": np.exp(log_risk)}
    scalars = {"intercept": level, "sigma": np.full(size, 2), "rho": np.full(size, 0.7)}
    draws = xr.Dataset(
        {k: (("draw", "region")[: v.ndim], v) for k, v in (vectors | scalars).items()}
    )
    mean, sd = convolution.conditional(model, draws)
    z, limit = (log_risk - mean) / sd, Z_LIMIT / np.sqrt(size)
    assert np.abs([z.mean(axis=0), z.std(axis=0) - 1]).max() < limit
    assert np.abs(np.corrcoef(z.T, log_risk.T)[:7, 7:][~np.eye(7, dtype=bool)]).max() < limit
    assert np.abs(np.diag(np.corrcoef(z.T, mean.T)[:7, 7:])).max() < limit


@pytest.mark.parametrize("ends", [(0, 0), (3, 3), (5000, 5000), (1, 4), (10, np.inf), (0, 50)])
def test_a_mixed_count_agrees_with_a_fine_sum(ends):
    mean, sd = np.log(ends[0] + 1) + np.array([0, 1, -1, 0.02]), np.array([1, 0.3, 0.7, 0.01])
    z = np.linspace(-9, 9, 20_001)
    count = stats.poisson(np.exp(mean + sd * z[:, None]))
    exact = stats.norm.pdf(z) @ (count.cdf(ends[1]) - count.cdf(ends[0] - 1)) * (z[1] - z[0])
    np.testing.assert_allclose(log_mixed_chance(*ends, mean, sd), np.log(exact), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "car"}, "model must be one of"),
        ({"priors": {"tau": 1}}, "no prior called 'tau'"),
        ({"priors": {"sigma": 2}}, "unnamed PyMC distribution"),
        ({"priors": {"rho": pm.HalfNormal.dist(1)}}, r"must lie within \(0, 1\)"),
        ({"priors": {"slope": pm.Normal.dist()}}, "no covariates"),
        ({"priors": {"sigma": pm.HalfNormal.dist([1, 2])}}, "needs the shape"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mrf.fit_disease_map([3, np.nan, 7], 5, [(0, 1), (1, 2)], **options)


def published_case(name, folder):
    """Return the arguments of a model in Morris's Stan case study on ICAR models."""
    if name == "new york":
        table, edges = (pd.read_csv(folder / f"nyc_{part}.csv") for part in ("injuries", "edges"))
        priors = {"intercept": pm.Normal.dist(0, 1), "sigma": pm.HalfNormal.dist(1)}
        return (table["injuries"], table["population"].clip(10), edges), priors
    table, edges = (pd.read_csv(folder / f"scotland_{p}.csv") for p in ("lip", "edges_connected"))
    priors = dict.fromkeys(["intercept", "slope"], pm.Normal.dist(0, 5))
    if name == "bym":
        priors["precision_spatial"] = pm.Gamma.dist(1, 1)
        priors["precision_independent"] = pm.Gamma.dist(3.2761, 1.81)
    else:
        priors["sigma"] = pm.HalfNormal.dist(5)
    return (table["observed"], table["expected"], edges, table["aff_pct"] / 10, name), priors


PUBLISHED = {
    "bym2": {
        "intercept": (-0.217, 0.129),
        "slope": (0.365, 0.134),
        "sigma": (0.514, 0.089),
        "rho": (0.878, 0.144),
    },
    "bym": {
        "intercept": (-0.284, 0.163),
        "slope": (0.419, 0.163),
        "sigma_spatial": (0.669, 0.135),
        "sigma_independent": (0.478, 0.067),
    },
    "new york": {"intercept": (-6.61, 0.023), "sigma": (1.18, 0.034), "rho": (0.540, 0.040)},
}


@pytest.mark.real_data
@pytest.mark.filterwarnings("ignore:The chains may not")
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_posteriors_are_reproduced(name, data_folder):
    arguments, priors = published_case(name, data_folder)
    fit = mrf.fit_disease_map(*arguments, priors=priors, chains=1, random_seed=1)
    for parameter, (mean, sd) in PUBLISHED[name].items():
        draws = fit.idata["posterior"][parameter]
        print(name, parameter, f"{draws.values.mean():.3f} ({draws.values.std():.3f})")
        # The published runs are taken to have 400 effective draws, and have three digits.
        error = sd * np.sqrt(1 / 400 + 1 / az.ess(draws).item())
        assert draws.values.mean() == pytest.approx(mean, abs=3 * error + 0.005 * (abs(mean) > 1))
        assert draws.values.std() == pytest.approx(sd, abs=3 * error)
