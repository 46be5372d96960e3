import numpy as np
import pymc as pm
import pytest
from arviz_stats import compare
from scipy.stats import poisson

import pymc_mrf as mrf
from tests.checks import INTERPRETED
from tests.hidden.regions.cases import KINDS

GRAPH = mrf.Graph.from_edges(mrf.Grid(np.arange(7), np.arange(6)).edges)
RISK = np.repeat([0.6, 1.8], 15)
X = np.random.default_rng(1).normal(50, 10, 30)
TRUTH = RISK * np.exp(0.02 * (X - 50))
COUNTS = np.random.default_rng(2).poisson(30 * TRUTH).astype(float)
COUNTS[2] = np.nan
SHORT = {"draws": 40, "tune": 40, "chains": 1, "random_seed": 1}


@pytest.fixture(scope="module")
def fits():
    options = {"priors": {"max_k": 9}, "chains": 2, "random_seed": 1}
    return {
        kind: mrf.fit_disease_map(COUNTS, 30, GRAPH, {"x": X}, kind, **options) for kind in KINDS
    }


@pytest.mark.parametrize("kind", KINDS)
def test_risks_slope_and_boundary_are_found(fits, kind):
    fit = fits[kind]
    table, slope, edges = fit.table(), fit.idata.posterior["slope"], fit.boundaries()
    assert np.all(np.abs(table["relative_risk"] - TRUTH) < 4 * table["sd"])
    assert abs(slope.mean() - 0.02) < 4 * slope.std() < 0.02
    crossing = RISK[edges["first"]] != RISK[edges["second"]]
    assert edges["probability"][crossing].min() > 0.95
    assert edges["probability"][~crossing].mean() < 0.3
    assert not fit.notes


@pytest.mark.parametrize("kind", KINDS)
def test_the_posterior_hangs_together_and_survives_a_file(fits, kind, tmp_path):
    fits[kind].save(tmp_path / "fit.nc")
    posterior = mrf.load(tmp_path / "fit.nc").idata.posterior.to_dataset()
    assert posterior.equals(fits[kind].idata.posterior.to_dataset())
    assert (posterior["levels"].count("level") == posterior["k"]).all()
    assert (posterior["occupied"] <= posterior["k"]).all()
    mean = np.log(posterior["relative_risk"]).mean("region")
    np.testing.assert_allclose(posterior["intercept"] + X.mean() * posterior["slope"][..., 0], mean)


@pytest.mark.parametrize("kind", KINDS)
def test_pymc_predicts_from_the_fit(fits, kind):
    fit = fits[kind]
    options = {"model": fit.model, "progressbar": False, "compile_kwargs": INTERPRETED}
    few = fit.idata.isel(draw=slice(20), missing_dims="ignore")
    predicted = pm.sample_posterior_predictive(few, random_seed=1, **options).posterior_predictive
    means = predicted["counts"].mean(("chain", "draw", "end"))
    assert np.corrcoef(means, TRUTH)[0, 1] > 0.95


def test_summing_out_a_regions_level_gives_the_score_of_leaving_it_out(fits):
    """Region 2 is missing, so its draws predict its count exactly as leaving it out should."""
    counts = np.where(np.isnan(COUNTS), 20, COUNTS)
    options = {"priors": {"max_k": 9}, "chains": 2, "random_seed": 2}
    whole = mrf.fit_disease_map(counts, 30, GRAPH, {"x": X}, "potts", **options)
    chances = poisson.pmf(20, 30 * fits["potts"].idata.posterior["relative_risk"][..., 2])
    weights = np.exp(-whole.idata.log_likelihood["counts"].values[..., 2])
    error = np.hypot(*(v.std() / v.mean() / np.sqrt(400) for v in (chances, weights)))
    assert abs(np.log(chances.mean() * weights.mean())) < 5 * error


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_the_models_can_be_ranked(fits):
    assert set(compare({kind: fit.loo() for kind, fit in fits.items()}).index) == set(KINDS)


@pytest.mark.filterwarnings("ignore:The chains may not")
def test_five_clear_groups_press_on_a_cap_of_three():
    counts = np.repeat([20, 60, 150, 400, 1000], 6)
    with pytest.warns(UserWarning, match="at the cap max_k=3"):
        fit = mrf.fit_disease_map(counts, 100, GRAPH, model="potts", priors={"max_k": 3}, **SHORT)
    assert "max_k" in fit.notes[0]


@pytest.mark.filterwarnings("ignore:The chains may not")
def test_units_of_the_expected_counts_and_covariates_do_not_matter():
    priors = {"k": pm.DiscreteUniform.dist(2, 3), "psi": pm.Uniform.dist(0, 1)}
    first, second = (
        mrf.fit_disease_map(COUNTS, e, GRAPH, x, "potts", priors=priors, **SHORT).idata.posterior
        for e, x in ((30, X), (3e7, 1000 * X - 7))
    )
    assert set(np.unique(first["k"])) == {2, 3}
    np.testing.assert_allclose(first["relative_risk"], 1e6 * second["relative_risk"], rtol=1e-6)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"sigma": 1}, "no prior called 'sigma'"),
        ({"levels": pm.Normal.dist()}, "must be pm.Gamma"),
        ({"k": pm.Normal.dist()}, "prior of k"),
        ({"slope": pm.Normal.dist()}, "no covariates"),
    ],
)
def test_bad_priors_are_named(priors, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_disease_map(COUNTS, 30, GRAPH, model="potts", priors=priors)
