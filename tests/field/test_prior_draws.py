import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_mrf as mrf
from tests.checks import (
    INTERPRETED,
    Z_LIMIT,
    assert_follows,
    assert_independent,
    assert_matches,
)
from tests.field import cases
from tests.field.cases import CELLS, PRIORS


def draw(case, count, seed=1, **changes):
    field = mrf.MRFLogIntensity.dist(**cases.arguments(case, **changes))
    return pm.draw(field, count, random_seed=seed)


@pytest.mark.parametrize("case", PRIORS)
def test_draws_are_independent_and_follow_the_prior(case):
    draws, prior = draw(case, 3000), cases.exact_prior(case)
    assert np.isfinite(prior.log_q(draws)).all()
    assert_matches(draws, prior.posterior(), least=1500)
    assert_independent(draws)


def test_tiny_alpha_does_not_underflow():
    alpha = np.array([1e-3, 1e-2, 0.1, 1])
    draws = draw("gammas", 3000, alpha=alpha)
    assert np.isfinite(draws).all()
    assert_follows(draws, stats.loggamma(alpha, loc=-np.log(cases.BETA)))


def test_the_mode_of_a_unimodal_prior_falls_where_symmetry_says():
    """Four orderings of three exchangeable cells are unimodal, and two peak in the middle."""
    field = mrf.MRFLogIntensity.dist(
        mrf.Partition([0, 1, 2, 3]), alpha=2, beta=1, constraints=mrf.Unimodal()
    )
    modes = np.bincount(pm.draw(field, 4000, random_seed=1).argmax(axis=1))
    assert stats.chisquare(modes, [1000, 2000, 1000]).pvalue > 1e-5


def test_a_pinned_random_walk_has_its_known_variances():
    field = mrf.MRFLogIntensity.dist(mrf.Partition([0, 1, 2, 3]), gamma=1)
    draws = pm.draw(field, 4000, random_seed=1)
    assert_follows(draws, stats.norm(0, np.sqrt([5 / 9, 2 / 9, 5 / 9])))


@pytest.mark.parametrize("edges", [np.linspace(0, 2, 51), 2 * np.linspace(0, 1, 801) ** 2])
def test_per_unit_priors_mean_the_same_on_any_partition(edges):
    cells = mrf.Partition(edges)
    walk = mrf.MRFLogIntensity.dist(cells, gamma=4, per_unit=True)
    g = pm.draw(walk, 2000, random_seed=1) - np.log(cells.widths)
    assert_follows(g[:, -1] - g[:, 0], stats.norm(0, np.sqrt(2 / 4)))
    process = mrf.MRFLogIntensity.dist(cells, alpha=3, beta=1, per_unit=True)
    p = special.softmax(pm.draw(process, 2000, random_seed=1), axis=-1)
    half = len(cells) // 2
    assert_follows(p[:, :half].sum(axis=1), stats.beta(3 * edges[half], 3 * (2 - edges[half])))


@pytest.mark.parametrize(("name", "order"), [("curvature", 2), ("third", 3)])
def test_exact_draws_keep_their_fine_structure_on_ten_thousand_cells(name, order):
    cells = mrf.Partition(np.arange(10_001))
    field = mrf.MRFLogIntensity.dist(cells, **{name: 1e20})
    differences = np.diff(pm.draw(field, random_seed=1), order)
    assert_follows(differences, stats.norm(0, 1e-10 * (2 if order == 2 else 1)))


def test_chain_draws_on_many_cells_match_exact_ones():
    """Under a monotone constraint, the steps of a random walk are independent half-normals."""
    cells = mrf.Partition(np.linspace(0, 1, 61) ** 1.5)
    field = mrf.MRFLogIntensity.dist(cells, gamma=9, constraints=mrf.Decreasing())
    drops = -np.diff(pm.draw(field, 1500, random_seed=1) - np.log(cells.widths))
    assert_follows(drops[:, ::6], stats.halfnorm(scale=1 / 3), least=800)
    total = drops.sum(axis=1, keepdims=True)
    assert abs(total.mean() - 59 * np.sqrt(2 / np.pi) / 3) < Z_LIMIT * total.std() / np.sqrt(1500)
    assert_independent(total)


@pytest.mark.parametrize("case", ["gammas", "pinned", "gamma"])
def test_a_seed_decides_the_draws(case):
    field = mrf.MRFLogIntensity.dist(**cases.arguments(case))
    first = pm.draw(field, 5, random_seed=3)
    assert not np.isin(pm.draw(field, 5, random_seed=4), first).any()
    for same in (field, pickle.loads(pickle.dumps(field))):
        np.testing.assert_array_equal(pm.draw(same, 5, random_seed=3), first)
    np.testing.assert_array_equal(draw(case, 5, seed=3), first)


@pytest.mark.parametrize("options", [{}, INTERPRETED], ids=["numba", "python"])
def test_a_batch_has_independent_members_with_their_own_parameters(options):
    precision = np.array([0.3, 8.0])
    given = cases.arguments("gamma", precision=precision)
    field = mrf.MRFLogIntensity.dist(**given, shape=(1500, 2, 4))
    draws = pm.draw(field, random_seed=1, **options)
    for i in range(2):
        assert_matches(draws[:, i], cases.exact_prior("gamma", precision=precision[i]).posterior())
        assert_independent(draws[:, i])


def test_prior_predictive_has_dims_and_follows_set_data():
    with pm.Model(coords={"cell": list("abcd")}):
        beta = pm.Data("beta", np.ones(4))
        nu = mrf.MRFLogIntensity("nu", CELLS, alpha=2, beta=beta, dims="cell")
        mrf.CellCounts("y", nu, n=7, dims="cell")
        pm.set_data({"beta": cases.BETA})
        prior = pm.sample_prior_predictive(2000, random_seed=1).prior
    assert prior["nu"].dims == prior["y"].dims == ("chain", "draw", "cell")
    assert (prior["y"].sum("cell") == 7).all()
    assert_follows(np.exp(prior["nu"].values[0]), stats.gamma(2, scale=1 / cases.BETA))


@pytest.mark.parametrize("constraints", [(), mrf.Increasing()], ids=["exact", "chain"])
def test_draws_follow_a_random_precision(constraints):
    with pm.Model():
        tau = pm.LogNormal("tau", 0, 1.5)
        nu = mrf.MRFLogIntensity("nu", CELLS, gamma=1, precision=tau, constraints=constraints)
    tau, nu = pm.draw([tau, nu], 3000, random_seed=1)
    steps = np.diff(nu - np.log(CELLS.widths)) * np.sqrt(tau)[:, None]
    assert_follows(steps, stats.halfnorm() if constraints else stats.norm(), least=1500)


@pytest.mark.parametrize("terms", [{}, {"curvature": 1e-9, "df": 1e9}], ids=["exact", "chain"])
def test_draws_follow_a_random_centre(terms):
    with pm.Model():
        rate = pm.Gamma("rate", 3, 3)
        guess = pm.Exponential.dist(rate)
        nu = mrf.MRFLogIntensity("nu", CELLS, gamma=4, centre=guess, level=(1, 2), **terms)
    rate, nu = pm.draw([rate, nu], 2000, random_seed=1)
    masses = -np.diff(np.exp(-rate[:, None] * cases.EDGES))
    assert_follows(np.diff(nu - np.log(masses)), stats.norm(0, 0.5))
    assert_follows((nu - np.log(CELLS.widths)).mean(axis=1), stats.norm(1, 2))


def test_the_initial_point_draws_nothing(monkeypatch):
    monkeypatch.setattr("pymc_mrf.field.prior_draws.FieldLaw.draw", None)
    with pm.Model() as model:
        cases.field("increasing", shape=(2, 4))
    assert np.isfinite(cases.exact_prior("increasing").log_q(model.initial_point()["nu"])).all()
