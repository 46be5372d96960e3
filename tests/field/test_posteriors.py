from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import exp1, log_softmax, softmax

import pymc_mrf as mrf
from tests.checks import assert_follows, assert_matches, sample
from tests.field import cases
from tests.field.cases import CELLS, COUNTS, PRIORS, multinomial, poisson


@pytest.mark.parametrize("likelihood", [multinomial, poisson])
@pytest.mark.parametrize("case", PRIORS)
def test_posterior_matches_importance_sampling(case, likelihood):
    model = cases.counted_model(case, likelihood)
    draws = sample(model, own=[model["nu"]])["nu"]
    assert np.isfinite(cases.exact_prior(case).log_q(draws)).all()
    assert_matches(draws, cases.exact_posterior(case, likelihood))


def test_rival_modes_get_their_right_weights_in_a_long_run():
    """An empty, wide cell parts the two modes, and the chain crosses it only rarely."""
    model = cases.counted_model("unimodal", edges=cases.FIVE)
    exact = cases.exact_prior("unimodal", edges=cases.FIVE).posterior(multinomial)
    assert_matches(sample(model, 200_000, own=[model["nu"]])["nu"][::50], exact, least=100)


@pytest.mark.parametrize("alpha", [cases.ALPHA, np.full(4, 0.02)], ids=["ordinary", "tiny"])
def test_without_interactions_the_posterior_is_dirichlet(alpha):
    model = cases.counted_model("gammas", alpha=alpha, beta=3.0)
    p = softmax(sample(model, own=[model["nu"]])["nu"], axis=-1)
    shapes = alpha + COUNTS
    assert_follows(p, stats.beta(shapes, shapes.sum() - shapes))


def test_multinomial_and_poisson_posteriors_differ_when_beta_varies():
    shape = {"beta": [0.05, 2.0, 1.0, 40.0]}
    model = cases.counted_model("gammas", **shape)
    log_p = log_softmax(sample(model, own=[model["nu"]])["nu"], axis=-1)
    prior = cases.exact_prior("gammas", **shape)
    right, wrong = prior.posterior(multinomial), prior.posterior(poisson)
    for exact in (right, wrong):
        exact.points = log_softmax(exact.points, axis=-1)
    assert_matches(log_p, right)
    with pytest.raises(AssertionError, match="wrong distribution"):
        assert_matches(log_p, wrong)


@pytest.mark.parametrize("case", ["gamma", "pinned", "increasing"])
def test_known_shape_restricts_the_posterior(case):
    shape = mrf.LogConcave(lower=1.5)
    with cases.counted_model(case) as model:
        mrf.KnownShape("shape", model["nu"], shape)
    both = [*PRIORS[case].get("constraints", []), shape]
    exact = cases.exact_prior(case, constraints=both).posterior(multinomial)
    assert_matches(sample(model, own=[model["nu"]])["nu"], exact)


def test_each_field_of_a_batch_gets_its_own_parameters_and_data():
    gammas, counts = np.array([[0.2] * 3, [5.0] * 3]), np.array([COUNTS, COUNTS[::-1]])
    with pm.Model(coords={"group": ["a", "b"], "cell": range(4)}) as model:
        nu = mrf.MRFLogIntensity("nu", CELLS, **cases.GAMMAS, gamma=gammas, dims=("group", "cell"))
        mrf.CellCounts("y", nu, observed=counts)
    draws = sample(model, own=[nu])["nu"]
    for i in range(2):
        prior = cases.exact_prior("gamma", gamma=gammas[i])
        assert_matches(draws[:, i], prior.posterior(lambda nu, i=i: multinomial(nu, counts[i])))


def test_each_field_of_a_batch_finds_its_own_start():
    cells = mrf.Partition(range(5))
    with pm.Model() as model:
        delta = np.array([[0], [-5000]])
        mrf.MRFLogIntensity("nu", cells, alpha=2, beta=1, delta=delta, constraints=mrf.Increasing())
    steps = np.diff(sample(model)["nu"][:, 1])
    assert_follows(5000 * steps, SimpleNamespace(cdf=lambda x: 1 - exp1(np.exp(x)) / exp1(1)))
