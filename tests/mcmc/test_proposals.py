import numpy as np
import pytest
from scipy import stats

from pymc_mrf.mcmc.proposals import Proposal
from pymc_mrf.mcmc.tables import Table, nodes
from tests.checks import assert_follows

SHAPE = 0.7
SKEWED = stats.loggamma(SHAPE)


def log_density(value):
    """The first number has a cliff on its right, and the others are normal around it."""
    return SHAPE * value[0] - np.exp(value[0]) - np.sum((value[1:] - value[0]) ** 2) / 2


def check_move(size, kind, overshoot=0.0, hastings=1):
    """Move exact draws once, and return the share that moved."""
    rng = np.random.default_rng(1)
    draws = SKEWED.rvs((4000, 1), random_state=rng)
    draws = np.hstack([draws, rng.normal(draws, size=(len(draws), size - 1))])
    proposal, vector = Proposal(range(size)), np.zeros(size)
    proposal.seen, proposal.overshoot = list(draws[:100]), overshoot
    proposal.refit()
    if kind == "table":

        def at_state():
            return [log_density(vector), 5 + log_density(vector + 0.1)]

        logs = [proposal.profile(vector, at_state) for vector[:] in draws[: 8 if size > 2 else 1]]
        proposal.tabulate(np.concatenate(logs, axis=-1))
    accepted = 0
    for value in draws:
        new = value.copy()
        log_ratio = hastings * proposal.change(new, kind != "walk", rng)
        if -rng.exponential() < log_ratio + log_density(new) - log_density(value):
            value[:], accepted = new, accepted + 1
    assert_follows(draws[:, 0], SKEWED)
    if size > 1:
        assert_follows(draws[:, 1:] - draws[:, :1], stats.norm())
    return accepted / len(draws)


@pytest.mark.parametrize("size", [1, 3])
def test_a_walk_keeps_exact_draws_exact(size):
    assert check_move(size, "walk") > 0.25


@pytest.mark.parametrize("overshoot", [0, 0.6])
@pytest.mark.parametrize("size", [1, 3])
def test_a_student_jump_keeps_exact_draws_exact(size, overshoot):
    assert check_move(size, "student", overshoot) > 0.5


@pytest.mark.parametrize("overshoot", [0, 0.6])
@pytest.mark.parametrize("size", [1, 2])
def test_a_tabulated_jump_keeps_exact_draws_exact_and_is_seldom_refused(size, overshoot):
    assert check_move(size, "table", overshoot) > 0.9


@pytest.mark.parametrize("overshoot", [0, 0.6])
def test_tables_along_the_axes_keep_exact_draws_exact_though_they_miss_a_correlation(overshoot):
    assert check_move(3, "table", overshoot) > 0.2


@pytest.mark.parametrize(("size", "kind"), [(2, "student"), (2, "table"), (3, "table")])
def test_dropping_the_hastings_ratio_is_noticed(size, kind):
    with pytest.raises(AssertionError, match="wrong distribution"):
        check_move(size, kind, hastings=0)


@pytest.mark.parametrize("beyond", [-1e3, -1e9, -np.inf, np.nan])
def test_a_cliff_far_out_leaves_the_bulk_of_a_table_alone(beyond):
    centre, root = np.zeros(2), np.eye(2)
    grid = nodes(centre, root, centre)
    logs = np.where(grid.sum(axis=-1) > 6, beyond, -np.sum(grid**2, axis=-1) / 2)
    table, scores = Table(logs[..., None], centre, root), np.linspace(-2, 2, 41)
    np.testing.assert_allclose(
        [table.first[20:61], table.second[40][20:61]], [scores] * 2, atol=0.05
    )
