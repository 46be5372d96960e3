import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_mrf as mrf
from tests.checks import INTERPRETED, assert_follows, assert_independent, assert_matches, evaluator
from tests.field.sparse.cases import GAMMAS, LATTICE, PRIORS, exact_posterior, model_of


def draws_of(graph, count=3000, **options):
    field = mrf.MRFLogIntensity.dist(graph, shape=(count, len(graph)), **options)
    return pm.draw(field, random_seed=1, **INTERPRETED)


@pytest.mark.parametrize("case", PRIORS)
def test_logp_matches_a_dense_transcription(case):
    prior, points = PRIORS[case], exact_posterior(case).points[:6]
    logp = pm.logp(mrf.MRFLogIntensity.dist(prior.graph, **prior.options), points)
    np.testing.assert_allclose(logp.eval(**INTERPRETED), prior.log_q(points), atol=1e-9)


@pytest.mark.parametrize("case", ["island", "all terms"])
def test_the_gradient_matches_finite_differences(case):
    model = model_of(case, "poisson")
    name, x = model.value_vars[0].name, np.array([0.3, -0.5, 1.0, 0.2])
    logp, slope = (evaluator(model, output) for output in (model.logp(), model.dlogp()))
    changes = [logp(**{name: x + h}) - logp(**{name: x - h}) for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(slope(**{name: x}), np.divide(changes, 2e-6), atol=1e-6)


@pytest.mark.parametrize("case", PRIORS)
def test_prior_draws_match_quadrature(case):
    draws = draws_of(PRIORS[case].graph, **PRIORS[case].options)
    assert_matches(draws, exact_posterior(case), least=1500)
    assert_independent(draws)


def test_an_intrinsic_path_has_its_known_variances():
    draws = draws_of(mrf.Graph.from_edges([(0, 1), (1, 2)]), gamma=1)
    np.testing.assert_allclose(draws.sum(axis=1), 0, atol=1e-12)
    assert_follows(draws, stats.norm(0, np.sqrt([5 / 9, 2 / 9, 5 / 9])))


def test_each_component_is_pinned_and_an_island_is_independent():
    draws = draws_of(mrf.Graph.from_edges([(0, 1), (1, 2), (3, 4)], 6), gamma=2, precision=2)
    np.testing.assert_allclose([draws[:, :3].sum(axis=1), draws[:, 3:5].sum(axis=1)], 0, atol=1e-12)
    assert_follows(draws[:, 3:], stats.norm(0, [1 / 4, 1 / 4, 1 / 2]))


def test_the_normaliser_of_a_random_dependence_is_the_determinant():
    graph = mrf.Grid(mrf.Partition(np.arange(8)), mrf.Partition(np.arange(6)))
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", graph, gamma=2, dependence=pm.Uniform("share"))
    logp, weights = evaluator(model, model.logp(nu)), graph.adjacency.toarray()
    x, misses = np.random.default_rng(0).normal(size=35), []
    for odds in (-20, -3.1, 0.27, 5.9, 15.2, 19):
        precision = 2 * (np.diag(weights.sum(axis=1)) - special.expit(odds) * weights)
        exact = np.linalg.slogdet(precision)[1] / 2 - x @ precision @ x / 2
        misses.append(logp(nu=x, share_interval__=np.array(float(odds))) - exact)
    assert np.ptp(misses) < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "improper"),
        ({"alpha": 1}, "only one of alpha and beta"),
        ({"alpha": [1, 0, 1, 1], "beta": 1}, "zero at node 1"),
        ({"alpha": [1, 2], "beta": 1}, "alpha needs 4 values"),
        ({"gamma": -1}, "gamma.*negative"),
        ({"gamma": [1, 2, 3, 4]}, "gamma must be a scalar"),
        ({"gamma": 1, "precision": np.nan}, "precision.*missing"),
        ({"gamma": 1, "dependence": 1}, "dependence.*one or more"),
        ({"curvature": 1, "dependence": 0.5}, "Give gamma with it"),
        ({"gamma": 1, "level": (0, 0)}, "level's sigma"),
        (GAMMAS | {"level": (0, 1)}, "for a Gaussian field"),
        ({"gamma": 1, "centre": [1, 0, 1, 1]}, "centre.*not positive"),
        ({"gamma": 1, "delta": 1}, "delta needs cells in a row"),
        ({"gamma": 1, "constraints": mrf.Decreasing()}, "constraints needs cells in a row"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.MRFLogIntensity.dist(LATTICE, **options)


@pytest.mark.parametrize("name", ["gamma", "centre", "dependence"])
def test_a_parameter_whose_normaliser_is_unknown_cannot_be_random(name):
    with pm.Model(), pytest.raises(ValueError, match=f"{name} can.* be a random variable"):
        options = {"gamma": 1, "curvature": 1, name: pm.Uniform("u")}
        mrf.MRFLogIntensity("nu", LATTICE, **options)
