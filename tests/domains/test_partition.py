import numpy as np
import pytest

from pymc_mrf import Partition
from tests import reference

OPEN = np.array([-np.inf, 1.0, 1.5, 3.0, np.inf])
CELLS = Partition(OPEN, tails=reference.TAIL)


@pytest.mark.parametrize(("closed", "expected"), [("right", [3, 1, 1]), ("left", [2, 1, 2])])
def test_an_edge_has_one_owner_and_both_ends_count(closed, expected):
    assert Partition([0, 1, 5, 6], closed=closed).count([0, 0.5, 1, 5, 6]).tolist() == expected


def test_weights_add_up_and_no_values_count_as_zeros():
    assert CELLS.count([-9, 2, 2, 1e9], [1, 0.5, 2, 3]).tolist() == [1, 0, 2.5, 3]
    assert CELLS.count([]).tolist() == [0, 0, 0, 0]


def test_an_infinite_cell_has_its_mean_one_tail_scale_out():
    assert Partition(OPEN, tails=(2, 5)).centres.tolist() == [-1, 1.25, 2.25, 8]
    assert Partition(OPEN).tails == (0.2, 0.2)


def test_shares_are_differences_of_distribution_functions():
    places = np.concatenate([OPEN, np.random.default_rng(1).uniform(-3, 8, 20)])
    lower, upper = np.sort(np.random.default_rng(2).choice(places, (2, 300)), axis=0)
    lower, upper = lower[lower < upper], upper[lower < upper]
    expected = reference.cell_cdfs(OPEN, upper) - reference.cell_cdfs(OPEN, lower)
    np.testing.assert_allclose(CELLS.shares(lower, upper).toarray(), expected, atol=1e-12)


def test_quantiles_invert_shares_within_each_cell():
    cell, geometry = np.arange(4), CELLS.geometry
    x = geometry.quantile(cell, -2, 7, 0.3)
    parts = geometry.share(cell, -2, x) / geometry.share(cell, -2, 7)
    np.testing.assert_allclose(parts, [0.7, 0.3, 0.3, 0.3])


def test_the_callers_edges_are_neither_shared_nor_frozen():
    edges = np.array([0.0, 1, 2])
    cells = Partition(edges)
    edges[0] = -5
    assert cells.edges[0] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Partition([0, 2, 1]), "1.0 at position 2. Edges must be increasing"),
        (lambda: Partition([0, 1, 1]), "Edges must be increasing"),
        (lambda: Partition([0, np.nan, 2]), "edges are missing"),
        (lambda: Partition([0]), "needs 2 to 1,000,001 edges; got 1"),
        (lambda: Partition(np.arange(2e6)), "needs 2 to 1,000,001 edges"),
        (lambda: Partition([-np.inf, np.inf]), "at least one finite edge"),
        (lambda: Partition([0, 1], closed="both"), "closed must be"),
        (lambda: Partition([0, np.inf], tails=0), "tails must not be zero"),
        (lambda: Partition([0, np.inf], tails=[1, 2, 3]), "one scale or a pair"),
        (lambda: Partition([0, 1]).count([0.5, 3, -1]), r"2 of 3 .* outside .* \[0, 1\].* Widen"),
        (lambda: CELLS.count([1, 2], [1]), "1 weights for 2 values"),
        (lambda: CELLS.count([1, 2], [1, -1]), "weights are negative"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
