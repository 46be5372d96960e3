"""A random precision or centre is exact, and any other random parameter is refused."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import pymc_mrf as mrf
from tests import reference
from tests.checks import assert_follows, assert_matches, evaluator, sample
from tests.field import cases
from tests.field.cases import CELLS, COUNTS, multinomial, poisson

TWELVE = mrf.Partition(np.linspace(1, 3, 13) ** 1.5)
ALPHA_2 = {"alpha": 2, "beta": 2 / TWELVE.widths, "gamma": 1}
FIELDS = {
    "gaussian": {"curvature": 1},
    "alpha = 2": ALPHA_2,
    "heavy tails": {"gamma": 1, "df": 3},
    "heavy tails, alpha = 2": {**ALPHA_2, "df": 3},
    "increasing": {"gamma": 1, "constraints": mrf.Increasing()},
    "decreasing, alpha = 2": {**ALPHA_2, "constraints": mrf.Decreasing(lower=2)},
    "decreasing with a free slope": {"curvature": 1, "constraints": mrf.Decreasing()},
    "log-concave": {"curvature": 1, "constraints": mrf.LogConcave()},
    "unimodal": {"gamma": 1, "constraints": mrf.Unimodal()},
    "soft": {"gamma": 1, "delta": -1},
}


def model_without_data(name):
    with pm.Model() as model:
        mrf.MRFLogIntensity("nu", TWELVE, precision=pm.LogNormal("tau", 2, 1.5), **FIELDS[name])
    return model


@pytest.mark.parametrize("name", FIELDS)
def test_without_data_the_precision_keeps_its_prior(name):
    model = model_without_data(name)
    assert_follows(np.log(sample(model, own=model.free_RVs)["tau"]), stats.norm(2, 1.5))


@pytest.mark.parametrize("name", ["gaussian", "alpha = 2", "heavy tails", "log-concave"])
def test_it_does_so_under_plain_sampling_too(name):
    draws = sample(model_without_data(name), 2500)
    assert_follows(np.log(draws["tau"]), stats.norm(2, 1.5))


@pytest.mark.parametrize("case", ["gamma", "free slope", "gap", "partly held slope", "increasing"])
def test_logp_holds_the_normaliser(case):
    with pm.Model() as model:
        nu = cases.field(case, precision=pm.HalfFlat("tau", default_transform=None))
    logp, name = evaluator(model, model.logp(jacobian=False)), model.rvs_to_values[nu].name
    x, misses = cases.exact_posterior(case).points[0], []
    for tau in (0.05, 1.0, 20.0):
        prior = cases.exact_prior(case, precision=tau)
        exact = prior.log_q(x) - prior.posterior().log_total
        misses.append(logp(**{name: x, "tau": np.array(tau)}) - exact)
    # Five standard errors of a reference integral (0.01) and of six table steps (0.01 each).
    assert np.ptp(misses) < 5 * 0.01 * np.sqrt(2 + 6)


def joint(draws):
    return np.column_stack([draws["nu"], np.log(draws["tau"])])


@pytest.mark.parametrize(
    ("case", "likelihood"),
    [
        ("all terms", poisson),
        ("patches", multinomial),
        ("normal level", poisson),
        ("gaussian infinite cells", multinomial),
        ("gaussian clique", multinomial),
        ("concave and decreasing", multinomial),
    ],
)
def test_joint_posterior_matches_importance_sampling(case, likelihood):
    model = cases.learned_model(case, likelihood)
    assert_matches(joint(sample(model, own=model.free_RVs)), cases.exact_learned(case, likelihood))


def test_a_learned_precision_beside_a_foreign_likelihood():
    with pm.Model() as model:
        nu = cases.field("pinned", precision=pm.LogNormal("tau", 0, 0.8))
        pm.Potential("y", nu @ COUNTS - 2 * pm.math.exp(nu).sum())
    assert_matches(joint(sample(model, own=model.free_RVs)), cases.exact_learned("pinned", poisson))


def test_a_known_shape_informs_the_precision():
    shape = [mrf.Decreasing()]
    with cases.learned_model("normal level") as model:
        mrf.KnownShape("shape", model["nu"], shape)

    def likelihood(nu):
        return np.where(reference.obeys(cases.EDGES, nu, shape), multinomial(nu), -np.inf)

    exact = cases.exact_learned("normal level", likelihood)
    assert_matches(joint(sample(model, own=model.free_RVs)), exact)


@pytest.mark.parametrize(
    ("prior", "twin", "as_precision"),
    [
        (lambda: pm.Gamma("h", 2, 5), stats.gamma(2, scale=0.2), lambda h: h),
        (lambda: pm.HalfNormal("h", 2), stats.halfnorm(0, 2), lambda h: h**-2),
        (lambda: pm.HalfCauchy("h", 1), stats.halfcauchy(), lambda h: h**-2),
        (lambda: pm.Uniform("h", 0.5, 3), stats.uniform(0.5, 2.5), lambda h: 1 / h),
        (lambda: pm.Normal("h", 1, 2), stats.norm(1, 2), pm.math.exp),
    ],
    ids=["gamma", "sigma", "vague sigma", "bounded variance", "log"],
)
def test_the_precision_may_be_any_function_of_any_prior(prior, twin, as_precision):
    with pm.Model() as model:
        cases.field("normal level", precision=as_precision(prior()))
    assert_follows(sample(model, own=model.free_RVs)["h"], twin)


@pytest.mark.parametrize("case", ["normal level", "gamma"])
@pytest.mark.parametrize("shape", [(), (2,)], ids=["shared", "one each"])
def test_the_precision_of_a_batch_keeps_its_prior(case, shape):
    with pm.Model() as model:
        tau = pm.LogNormal("tau", 0, 1, shape=shape)
        cases.field(case, precision=tau, gamma=[[1, 1, 1], [9, 5, 9]])
    assert_follows(np.log(sample(model, own=model.free_RVs)["tau"]), stats.norm())


def test_two_fields_may_share_a_precision():
    with pm.Model() as model:
        tau = pm.LogNormal("tau", 0, 1)
        cases.field("gamma", "a", precision=tau)
        cases.field("free slope", "b", precision=3 * tau)
    assert_follows(np.log(sample(model, own=model.free_RVs)["tau"]), stats.norm())


def test_the_precision_may_have_a_random_parent():
    with pm.Model() as model:
        cases.field("pinned", precision=pm.LogNormal("tau", pm.Normal("mu"), 1))
    draws = sample(model, own=model.free_RVs)
    assert_follows(np.column_stack([draws["mu"], np.log(draws["tau"])]), stats.norm(0, [1, 2**0.5]))


def test_one_field_may_be_the_centre_of_another():
    with pm.Model() as model:
        parent = cases.field("pinned", "parent")
        cases.field("pinned", centre=pm.math.exp(parent), precision=pm.LogNormal("tau", 0, 0.5))
    draws = sample(model, own=model.free_RVs)
    precisions = np.outer(draws["tau"], cases.PRIORS["pinned"]["gamma"])
    assert_follows(np.diff(draws["nu"] - draws["parent"]) * np.sqrt(precisions), stats.norm())
    assert_follows(np.log(draws["tau"]), stats.norm(0, 0.5))
    assert_matches(draws["parent"], cases.exact_prior("pinned").posterior())


def log_integral(cells, alpha, beta, precision):
    """Integrate a first-order field one cell at a time, on a grid of log densities."""
    g = np.linspace(-3, 7, 700)
    kernel = np.exp(-precision / 2 * np.subtract.outer(g, g) ** 2)
    total, carried = 0.0, np.ones(g.size)
    for shape, rate, width in zip(alpha, beta, cells.widths, strict=True):
        logs = shape * g - rate * width * np.exp(g)
        weighted = carried * np.exp(logs - logs.max())
        total += logs.max() + np.log(weighted.sum())
        carried = kernel @ (weighted / weighted.sum())
    return total


def test_precision_on_thirty_cells_matches_transfer_operator_quadrature():
    cells = mrf.Partition(np.linspace(1, 6, 31) ** 1.4)
    alpha, beta = np.full(30, 2.0), 2 / (30 * cells.widths) * np.linspace(0.7, 1.4, 30)
    counts = np.random.default_rng(0).poisson(30 * cells.widths * np.exp(np.sin(cells.centres)))
    grid = np.linspace(-2, 6, 81)
    logs = stats.norm.logpdf(grid, 2, 2) + [
        log_integral(cells, alpha + counts, beta + 1, tau) - log_integral(cells, alpha, beta, tau)
        for tau in np.exp(grid)
    ]
    cdf = integrate.cumulative_simpson(np.exp(logs - logsumexp(logs)), initial=0)
    with pm.Model() as model:
        tau = pm.LogNormal("tau", 2, 2)
        nu = mrf.MRFLogIntensity("nu", cells, alpha=alpha, beta=beta, gamma=1, precision=tau)
        pm.Poisson("y", pm.math.exp(nu), observed=counts)
    exact = SimpleNamespace(cdf=lambda t: np.interp(t, grid, cdf / cdf[-1]))
    assert_follows(np.log(sample(model, own=model.free_RVs)["tau"]), exact)


@pytest.mark.parametrize("own", [True, False], ids=["owned", "plain"])
def test_a_random_centre_matches_importance_sampling(own):
    with pm.Model() as model:
        guess = pm.Normal.dist(pm.Normal("mu", 3, 1), 1.5)
        cases.counted_model("normal level", model=model, centre=guess)
    flat = cases.exact_prior("normal level", centre=np.ones(4))

    def rest(nu, mu):
        logs = np.log(np.diff(stats.norm.cdf(cases.EDGES, mu[:, None] + 3, 1.5)))
        return flat.quadratic(nu - logs) - flat.quadratic(nu) - mu**2 / 2 + multinomial(nu)

    draws = sample(model, 3000, own=model.free_RVs if own else None)
    assert_matches(np.column_stack([draws["nu"], draws["mu"] - 3]), flat.posterior(rest, extra=1))


@pytest.mark.parametrize(
    "name", ["alpha", "beta", "gamma", "curvature", "third", "delta", "epsilon", "df"]
)
def test_other_random_parameters_are_refused(name):
    with pm.Model(), pytest.raises(ValueError, match=f"{name} cannot be a random variable"):
        cases.field(**{name: 2 * pm.Exponential("h", 1)})


@pytest.mark.parametrize("case", ["gamma", "down then up", "gaussian soft", "gaussian clique"])
def test_a_random_centre_is_refused_where_it_would_not_be_exact(case):
    with pm.Model(), pytest.raises(ValueError, match="centre cannot be a random variable"):
        cases.field(case, centre=pm.Normal.dist(pm.Normal("mu"), 2))


def test_a_random_level_is_refused():
    with pm.Model(), pytest.raises(ValueError, match=r"level cannot be .* random intercept"):
        cases.field("pinned", level=(pm.Normal("mu"), 1))


def test_a_parameter_made_random_by_an_intervention_is_refused():
    with pm.Model() as model:
        other = pm.Exponential("other", 1)
        cases.field(gamma=pm.Data("gamma", 1.0))
    changed = pm.do(model, {"gamma": other})
    for use in (changed.logp, lambda: mrf.SegmentRescaleMetropolis(model=changed)):
        with pytest.raises(ValueError, match=r"gamma cannot be .* precision=<random variable>"):
            use()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda: {"gamma": 0}, "nothing to scale"),
        (lambda: {"alpha": pm.Data("alpha", 2.0)}, "alpha cannot be pm.Data"),
        (lambda: {"centre": CELLS.centres**3, "constraints": mrf.Decreasing()}, "breaks its"),
    ],
)
def test_a_random_precision_is_refused_where_it_has_no_normaliser(changes, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        cases.field(precision=pm.Exponential("tau", 1), **changes())
        model.logp()
