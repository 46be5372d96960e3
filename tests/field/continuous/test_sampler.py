"""Posteriors against importance sampling, with a likelihood transcribed for plain sums."""

import numpy as np
import pymc as pm
import pytest
from scipy import interpolate, stats
from scipy.special import softmax

import pymc_mrf as mrf
from pymc_mrf.field.continuous import runs
from pymc_mrf.field.continuous.charted_sampler import ChartedSampler
from tests import reference
from tests.checks import LEVELS, advance, assert_levels, sample, warm_step

EDGES = np.array([-2, -0.7, 0.4, 2.5])
CELLS = mrf.Partition([-np.inf, *EDGES, np.inf], tails=1)
NAMES = ("nu", "a", "b", "sigma_log__", "tau_log__")
X = np.linspace(-1, 1, 9)
Y = np.array([-0.9, -0.6, 2.9, -0.4, 0.1, 1.3, 0.2, 0.4, 1.0])


def log_standard(g, z):
    """Return the log density at `z[draw, i]`, for the log densities `g[draw]` of the cells."""
    knots = np.r_[EDGES[0], CELLS.centres[1:-1], EDGES[-1]]
    line = interpolate.make_interp_spline(knots[1:-1], np.eye(3), k=1)
    heights = g[:, 1:-1] @ line(knots).T
    slopes = np.diff(heights) / np.diff(knots)
    ends, outward = heights[:, [0, -1]], np.array([-1, 1])
    rates = np.hypot(np.maximum(-outward * slopes[:, [0, -1]], 0), np.exp(ends - g[:, [0, -1]]))
    nodes, weights = np.polynomial.legendre.leggauss(6)
    u = (knots[:-1, None] + np.diff(knots)[:, None] * (nodes + 1) / 2).ravel()
    inner = np.exp(g[:, 1:-1] @ line(u).T) * np.outer(np.diff(knots) / 2, weights).ravel()
    tails, reach = np.exp(ends) / rates, EDGES[[0, -1]] + outward / rates
    total = inner.sum(axis=1) + tails.sum(axis=1)
    mean = (inner @ u + (tails * reach).sum(axis=1)) / total
    square = (inner @ u**2 + (tails * (reach**2 + rates**-2)).sum(axis=1)) / total
    sd = np.sqrt(square - mean**2)
    at = mean[:, None] + sd[:, None] * z
    within = np.clip(at, *EDGES[[0, -1]])
    fall = np.where(at < within, rates[:, :1], rates[:, 1:]) * np.abs(at - within)
    return np.einsum("dic,dc->di", line(within), g[:, 1:-1]) - fall + np.log(sd / total)[:, None]


def log_posterior(points, concave):
    """The columns are the four rises of the log density, a, b, log sigma and log tau."""
    rises, (a, b, log_sigma, log_tau) = points[:, :4], points[:, 4:].T
    g = np.cumsum(np.column_stack([0 * a, rises]), axis=1)
    sigma, normal = np.exp(log_sigma)[:, None], stats.norm.logpdf
    total = (log_standard(g, (Y - a[:, None] - b[:, None] * X) / sigma) - np.log(sigma)).sum(axis=1)
    total += normal(rises[:, [0, 3]]).sum(axis=1) + normal(log_tau, 0, 0.7)
    total += normal(rises[:, 1:3], 0, np.exp(-log_tau / 2)[:, None]).sum(axis=1)
    total += normal(a, 0.5, 0.4) + normal(b) + normal(log_sigma, 0, 0.3)
    total += normal(softmax(g + np.log(CELLS.geometry.scale), axis=1) @ CELLS.centres, 0, 0.5)
    slopes = rises[:, 1:3] / np.diff(CELLS.centres[1:-1])
    return np.where(concave & (slopes[:, 1] > slopes[:, 0]), -np.inf, total)


def regression(concave):
    with pm.Model() as model:
        options = {"constraints": [mrf.LogConcave()] * concave, "level": (0, 1)}
        precision = pm.LogNormal("tau", 0, 0.7)
        nu = mrf.MRFLogIntensity("nu", CELLS, gamma=1, precision=precision, **options)
        mrf.CellMean("centre", nu, CELLS, sigma=0.5, observed=0)
        loc = pm.Normal("a", 0.5, 0.4) + pm.Normal("b") * X
        mrf.FieldDistribution("y", nu, loc=loc, scale=pm.LogNormal("sigma", 0, 0.3), observed=Y)
    return model


@pytest.fixture(scope="module")
def exact():
    def weighted(concave):
        return reference.importance_sample(lambda p: log_posterior(p, concave), 0, np.eye(8))

    return {concave: weighted(concave) for concave in (False, True)}


def check(model, weighted, draws=3000, **options):
    drawn = sample(model, draws, **options)
    rises = np.diff(drawn["nu"] - np.log(CELLS.geometry.scale))
    points = np.column_stack(
        [rises, drawn["a"], drawn["b"], np.log([drawn["sigma"], drawn["tau"]]).T]
    )
    assert_quantiles(points, weighted)


def assert_quantiles(points, weighted):
    cuts = np.quantile(
        weighted.points, LEVELS, axis=0, weights=weighted.weights, method="inverted_cdf"
    )
    assert_levels(points[..., None] <= cuts.T, weighted.effective_size, least=200)


@pytest.fixture
def no_chart(monkeypatch):
    monkeypatch.setattr(runs, "has_chart", lambda layout: False)


@pytest.mark.usefixtures("no_chart")
@pytest.mark.parametrize(
    ("concave", "moves"),
    [
        (False, ["hamiltonian", "smoothing"]),
        (False, ["segment"]),
        (False, ["gibbs"]),
        (True, ["hamiltonian", "segment", "gibbs", "level", "smoothing"]),
    ],
)
def test_each_move_of_the_field_gives_the_exact_posterior(exact, concave, moves):
    model = regression(concave)
    step = mrf.SegmentRescaleMetropolis(model.free_RVs, moves=moves, model=model)
    # Segments alone mix slowly, which only a long warm-up sees.
    check(model, exact[concave], step=step, tune=1500 if moves == ["segment"] else 300)


def from_exact_draws(weighted, concave, damage=lambda sampler: None, count=2000):
    """Check that a few trajectories on the chart keep exact draws exact, and move them."""
    model, rng = regression(concave), np.random.default_rng(2)
    step, point = warm_step(model, model.free_RVs, 100)
    assert isinstance(step._run.sampler, ChartedSampler)
    step._run.warmup.sweeps = 10
    damage(step._run.sampler)
    starts, ends = rng.choice(weighted.points, count, p=weighted.weights), []
    for start in starts:
        nu = np.append(0, start[:4].cumsum()) + np.log(CELLS.geometry.scale)
        given = dict(zip(NAMES, [nu, *map(np.array, start[4:])], strict=True))
        end = advance(step, point | given, 1)
        rises = np.diff(end["nu"] - np.log(CELLS.geometry.scale))
        ends.append([*rises, *(end[name] for name in NAMES[1:])])
    assert_quantiles(np.array(ends), weighted)
    assert np.abs(np.diag(np.corrcoef(starts.T, np.transpose(ends)), 8)).max() < 0.6


@pytest.mark.parametrize("concave", [False, True])
def test_the_charted_move_keeps_exact_draws_exact(exact, concave):
    from_exact_draws(exact[concave], concave)


def test_that_check_fails_without_the_normalising_constant(exact):
    def damage(sampler):
        sampler._log_z_slope = 0.0
        sampler._use(sampler._chart)

    with pytest.raises(AssertionError, match="wrong distribution"):
        from_exact_draws(exact[False], False, damage, 1000)


@pytest.mark.parametrize("charted", [False, True])
def test_the_posterior_is_exact_while_another_step_moves_the_coefficients_too(
    exact, charted, monkeypatch
):
    monkeypatch.setattr(runs, "has_chart", lambda layout: charted)
    model = regression(False)
    step = mrf.SegmentRescaleMetropolis([model["nu"], model["tau"], model["b"]], model=model)
    coefficients = [model["a"], model["sigma"]]
    check(model, exact[False], step=[step, pm.Metropolis(coefficients, model=model, blocked=True)])


@pytest.mark.usefixtures("no_chart")
def test_the_check_fails_if_a_carried_field_is_not_weighed(exact, monkeypatch):
    monkeypatch.setattr(
        runs._WithJointTerms, "log_rest", lambda self, fields: self._hyper.log_rest(fields)
    )
    model = regression(False)
    with pytest.raises(AssertionError, match="wrong distribution"):
        check(model, exact[False], own=model.free_RVs)


def test_values_are_not_left_binned_under_an_impossible_proposal():
    model, x = regression(False), np.linspace(0, 1, 5)
    (field,) = mrf.SegmentRescaleMetropolis(model=model).plans[0].fields
    (sampler,) = field.samplers(model.initial_point(), ["segment"], np.random.default_rng(0))
    sampler.density(x * np.nan)
    assert sampler.density(x)[0] == pytest.approx(sampler.density(x, True)[0])
