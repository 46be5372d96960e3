import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_mrf as mrf
from tests import reference
from tests.checks import INTERPRETED, evaluator
from tests.field import cases
from tests.field.cases import CELLS, COUNTS, PRIORS


def logp_and_gradient(distribution):
    value = distribution.type()
    total = pm.logp(distribution, value)
    return pytensor.function([value], [total, pt.grad(total.sum(), value)], **INTERPRETED)


@pytest.mark.parametrize("case", PRIORS)
def test_logp_is_q_and_has_its_gradient(case):
    prior, rng = cases.exact_prior(case), np.random.default_rng(1)
    function = logp_and_gradient(mrf.MRFLogIntensity.dist(**cases.arguments(case)))
    for nu in cases.exact_posterior(case).resample(5, rng):
        total, gradient = function(nu)
        assert total == pytest.approx(prior.log_q(nu), rel=1e-9)
        step = 1e-7 * rng.standard_normal(nu.size)
        step -= prior.pinned * (step @ prior.level_weights)
        rise = (prior.log_q(nu + step) - prior.log_q(nu - step)) / 2
        assert gradient @ step == pytest.approx(rise, abs=1e-12)


@pytest.mark.parametrize("case", [case for case in PRIORS if "constraints" in PRIORS[case]])
def test_logp_is_finite_exactly_where_the_constraints_hold(case):
    prior = cases.exact_prior(case)
    g = np.random.default_rng(1).standard_normal((1000, prior.size))
    nu = g - (g @ prior.level_weights)[:, None] + np.log(prior.w)
    total = pm.logp(mrf.MRFLogIntensity.dist(**cases.arguments(case)), nu).eval(**INTERPRETED)
    assert 10 < np.isfinite(total).sum() < 990
    np.testing.assert_allclose(total, prior.log_q(nu))


def test_a_pinned_field_has_no_density_off_its_level():
    function = logp_and_gradient(mrf.MRFLogIntensity.dist(CELLS, gamma=1))
    assert function(np.log(CELLS.widths))[0] == 0
    assert function(np.log(CELLS.widths) + 0.1)[0] == -np.inf


def test_batched_parameters_give_one_logp_for_each_field():
    gamma, precision = np.array([[1.0, 2, 3], [0.5, 0, 4]]), np.array([[1.0], [2], [5]])
    field = mrf.MRFLogIntensity.dist(CELLS, **cases.GAMMAS, gamma=gamma, precision=precision)
    nu = np.random.default_rng(1).standard_normal((3, 2, 4))
    expected = [
        [cases.exact_prior("gamma", gamma=gamma[j] * precision[i]).log_q(nu[i, j]) for j in (0, 1)]
        for i in range(3)
    ]
    np.testing.assert_allclose(logp_and_gradient(field)(nu)[0], expected)


@pytest.mark.parametrize("name", ["alpha", "beta", "gamma", "curvature", "delta", "precision"])
def test_logp_follows_set_data(name):
    first = np.asarray(PRIORS["all terms"].get(name, 1), float)
    nu = np.array([0.3, -0.2, 0.9, 0.1])
    with pm.Model() as model:
        cases.field("all terms", **{name: pm.Data("data", first)})
        logp = evaluator(model, model.logp())
        pm.set_data({"data": 3 * first})
    assert logp(nu=nu) == pytest.approx(
        cases.exact_prior("all terms", **{name: 3 * first}).log_q(nu)
    )


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda nu: mrf.PoissonCounts("y", nu, exposure=[1, 0, 2, 3], observed=COUNTS),
        lambda nu: mrf.CellCounts("y", nu, exposure=[1, 0, 2, 3], observed=COUNTS),
        lambda nu: mrf.CellCounts("y", nu, unobserved=[1], observed=COUNTS),
        lambda nu: mrf.BracketCounts("y", nu, CELLS, [1, 2, 7, 9], observed=[3, 4, 0]),
        lambda nu: mrf.PoissonCounts("y", nu, CELLS, [1, 2, 7], unobserved=[0], observed=[0, 4]),
        lambda nu: mrf.CellDensity("y", nu, CELLS, censored=(None, 5), observed=[1.2, 5]),
        lambda nu: mrf.CellIntervals("y", nu, CELLS, observed=[[2, 2], [-np.inf, 3]]),
    ],
)
def test_gradient_is_right_where_a_mass_is_zero_or_an_end_is_infinite(likelihood):
    with pm.Model() as model:
        likelihood(cases.field())
    logp, gradient = evaluator(model, model.logp()), evaluator(model, model.dlogp())
    nu = np.array([0.3, -0.2, 0.9, 0.1])
    expected = [(logp(nu=nu + step) - logp(nu=nu - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(gradient(nu=nu), expected, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("gamma", -9 / 10), ("curvature", -6), ("third", -18), ("delta", -0.5043)],
)
def test_per_unit_terms_are_integrals_on_any_partition(name, expected):
    """For g = x^3 on (0, 1): minus half the integral of a squared derivative, or of exp(-g')."""
    for edges in (np.linspace(0, 1, 1001), np.linspace(0, 1, 2001) ** 1.3):
        cells = mrf.Partition(edges)
        nu = cells.centres**3 + np.log(cells.widths)
        with_term, without = (
            pm.logp(mrf.MRFLogIntensity.dist(cells, alpha=1, beta=1, per_unit=True, **term), nu)
            for term in ({name: 1}, {})
        )
        assert (with_term - without).eval(**INTERPRETED) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("edges", [cases.EDGES, cases.OPEN], ids=["finite", "open"])
def test_a_pymc_centre_equals_its_scipy_twin(edges):
    nu = np.random.default_rng(1).standard_normal(edges.size - 1)
    field = mrf.MRFLogIntensity.dist(
        cases.partition(edges), curvature=2, level=(0, 1), centre=pm.Normal.dist(2, 1.5)
    )
    twin = mrf.MRFLogIntensity.dist(
        cases.partition(edges), curvature=2, level=(0, 1), centre=stats.norm(2, 1.5)
    )
    assert logp_and_gradient(field)(nu)[0] == pytest.approx(logp_and_gradient(twin)(nu)[0])


def test_the_reference_itself_recovers_known_gamma_moments():
    exact = reference.Prior(cases.EDGES, **cases.GAMMAS).posterior()
    error = np.sqrt(cases.ALPHA / exact.effective_size) / cases.BETA
    assert np.all(abs(exact.weights @ np.exp(exact.points) - cases.ALPHA / cases.BETA) < 5 * error)
