import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax

import pymc_mrf as mrf
from pymc_mrf.mixtures.tree import log_evidence
from tests import checks
from tests.checks import INTERPRETED, Z_LIMIT, assert_follows, assert_independent
from tests.mixtures.cases import assert_same_means

CELLS, COUNTS = mrf.Partition([0, 1, 2, 4, 7, 10]), np.array([3, 0, 5, 1, 9])
BASE = CELLS.widths / 10


def chain(model, draws):
    step = mrf.ConjugateSplits(model=model, compile_kwargs=INTERPRETED)
    points = [checks.warm_up(step, model.initial_point(), 20, 1)]
    for _ in range(draws):
        points.append(checks.advance(step, points[-1], 1))
    return softmax([point["nu"] for point in points], axis=1), step.step(points[-1])[1][0]


def test_the_logp_of_the_process_is_the_dirichlet_density():
    with pm.Model() as model:
        mrf.DirichletProcess("nu", CELLS, concentration=3)
    nu = np.array([0.3, -1.0, 0.5, 2.0, -0.4])
    exact = stats.dirichlet.logpdf(softmax(nu), 3 * BASE) + log_softmax(nu).sum()
    found = checks.evaluator(model, model.logp())(nu=nu)
    assert_allclose(found, exact + stats.norm.logpdf(logsumexp(nu)))


def test_the_process_has_its_mean_and_its_chance_of_a_shared_cell():
    with pm.Model():
        nu = mrf.DirichletProcess("nu", CELLS, concentration=3)
    p = softmax(pm.draw(nu, 2000, random_seed=1, **INTERPRETED), axis=1)
    assert_follows(p, stats.beta(3 * BASE, 3 - 3 * BASE))
    shared = (p**2).sum(axis=1)
    assert abs(shared.mean() - (1 + 3 * BASE @ BASE) / 4) < Z_LIMIT * shared.std() / np.sqrt(2000)


def test_counts_give_independent_draws_of_the_conjugate_posterior():
    with pm.Model() as model:
        mrf.CellCounts("n", mrf.DirichletProcess("nu", CELLS, concentration=3), observed=COUNTS)
    p, found = chain(model, 2000)
    assert_follows(p, stats.beta(3 * BASE + COUNTS, 21 - 3 * BASE - COUNTS))
    assert_independent(p)
    assert found["tree_accept"] == 1


def test_a_polya_tree_updates_each_split_by_the_values_on_its_sides():
    cells, x = mrf.Partition([0, 1, 2, 3, 4]), [0.5, 0.7, 1.5, 3.2, 3.3, 3.9, 0.1]
    with pm.Model() as model:
        nu = mrf.PolyaTree("nu", cells, concentration=0.5, base=[1, 3, 2, 2])
        mrf.CellDensity("x", nu, cells, observed=x)
    p, found = chain(model, 2000)
    splits = np.column_stack(
        [p[:, :2].sum(1), p[:, 0] / p[:, :2].sum(1), p[:, 2] / p[:, 2:].sum(1)]
    )
    assert_follows(splits, stats.beta([0.5 + 4, 1 + 3, 2 + 0], [0.5 + 3, 3 + 1, 2 + 3]))
    assert found["tree_accept"] == 1


def test_any_other_likelihood_is_sampled_exactly():
    with pm.Model() as model:
        nu = mrf.DirichletProcess("nu", CELLS, concentration=6)
        pm.Normal("mean", pm.math.softmax(nu) @ CELLS.centres, 0.7, observed=3.5)
    rng = np.random.default_rng(1)
    prior = rng.dirichlet(6 * BASE, 20_000)
    exact = prior[rng.random(20_000) < np.exp(-0.5 * ((prior @ CELLS.centres - 3.5) / 0.7) ** 2)]
    assert_same_means(chain(model, 400)[0], exact)


def test_brackets_are_sampled_where_the_counts_that_they_imply_are_far_off():
    cells, counts = mrf.Partition(np.arange(17)), np.array([150, 40, 10, 0])
    with pm.Model() as model:
        nu = mrf.DirichletProcess("nu", cells, concentration=16)
        mrf.BracketCounts("y", nu, cells, [0, 1, 4, 8, 16], observed=counts)
    p, shapes = chain(model, 600)[0], np.array([1, 3, 4, 8]) + counts
    assert_follows(np.add.reduceat(p, [0, 1, 4, 8], 1), stats.beta(shapes, 216 - shapes), least=100)
    assert_follows(p[:, [1]] / p[:, 1:4].sum(1, keepdims=True), stats.beta(1, 2), least=100)


def test_the_evidence_is_the_dirichlet_multinomial():
    exact = stats.dirichlet_multinomial.logpmf(COUNTS, 3 * BASE, 18)
    orders = stats.multinomial.logpmf(COUNTS, 18, BASE) - COUNTS @ np.log(BASE)
    assert_allclose(
        log_evidence(3 * mrf.DirichletProcess.unit_shapes(BASE), COUNTS), exact - orders
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": stats.uniform(0, 3)}, "not positive"),
        ({"base": [1, 2]}, "each of the 5 cells"),
        ({"concentration": -1}, "must be positive"),
        ({"dims": "short"}, "it needs 5"),
    ],
)
def test_a_bad_prior_is_refused(options, message):
    with pm.Model(coords={"short": [1, 2]}), pytest.raises(ValueError, match=message):
        mrf.PolyaTree("nu", CELLS, **options)
