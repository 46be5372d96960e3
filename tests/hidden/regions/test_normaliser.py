import numpy as np
import pytest
from scipy import stats

import pymc_mrf as mrf
from pymc_mrf.hidden.potts.moves.clusters import Edges
from pymc_mrf.hidden.potts.normaliser import TARGET_ERROR, normaliser, path_sample
from pymc_mrf.hidden.potts.prior_draws import draw_colours
from tests.checks import Z_LIMIT
from tests.hidden.regions.cases import exact_theta, like_weight

PSI = np.concatenate([np.linspace(0, 4, 41), [6, 12, 40, 500]])
INTERPOLATION = 0.005


def edges_of(pairs, size, weights=None):
    return Edges.of(size, *pairs.T, np.ones(len(pairs)) if weights is None else weights)


def assert_table(table, exact):
    for k, error in enumerate(table.errors, 1):
        assert error <= TARGET_ERROR
        np.testing.assert_allclose(table.at(k, PSI), exact(k), atol=Z_LIMIT * error + INTERPOLATION)


def test_a_lattice_matches_enumeration():
    pairs = mrf.Grid(np.arange(4), np.arange(4)).edges
    table = normaliser(edges_of(pairs, 9), 4)
    assert_table(table, lambda k: exact_theta(k, PSI, pairs, np.ones(12), 9))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_forest_matches_its_closed_form(weighted):
    rng = np.random.default_rng(1)
    pairs = np.array([(rng.integers(i), i) for i in range(1, 60)])
    weights = rng.uniform(0.3, 3, 59) if weighted else np.ones(59)

    def exact(k):
        pull = np.outer(PSI, weights)
        return 3 * np.log(k) + np.sum(pull + np.log1p((k - 1) * np.exp(-pull)), axis=1)

    assert_table(path_sample(edges_of(pairs, 62, weights), 6, rng), exact)


def test_a_graph_with_no_edges_is_exact():
    table = normaliser(edges_of(np.zeros((0, 2), int), 4), 3)
    np.testing.assert_allclose(table.at(3, PSI), 4 * np.log(3))


def test_prior_draws_near_the_transition_agree_with_the_slope_of_the_table():
    pairs, rng = mrf.Grid(np.arange(9), np.arange(9)).edges, np.random.default_rng(2)
    edges, psi, step = edges_of(pairs, 64), 1.2, 0.04
    colours = np.array([draw_colours(edges, 4, psi, rng) for _ in range(600)])
    like, table = like_weight(colours, pairs, np.ones(len(pairs))), normaliser(edges, 4)
    slope = np.diff(table.at(4, psi + np.array([-step, step])))[0] / (2 * step)
    assert abs(like.mean() - slope) < Z_LIMIT * np.hypot(
        stats.sem(like), table.errors[-1] / 2 / step
    )
    assert stats.chisquare(np.bincount(colours[:, 0])).pvalue > 1e-4
