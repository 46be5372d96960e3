import numpy as np
import pytest

from pymc_mrf.fit.canvas import choose_canvas

OPEN = (-np.inf, np.inf)


def canvas(x, support=OPEN):
    return choose_canvas(np.sort(x), np.ones(x.size), support)


def test_normal_data_keep_equal_cells(rng):
    cells = canvas(rng.normal(size=1000)).cells
    assert np.ptp(np.log(cells.widths[cells.finite])) < 1e-3


@pytest.mark.parametrize("family", ["lognormal", "cauchy", "outlier"])
def test_the_bulk_stays_resolved(rng, family):
    x, support = {
        "lognormal": (rng.lognormal(0, 2, 2000), (0, np.inf)),
        "cauchy": (rng.standard_cauchy(2000), OPEN),
        "outlier": (np.append(rng.normal(size=2000), 1e9), OPEN),
    }[family]
    assert canvas(x, support).cells.count(x).max() < 0.1 * x.size


def test_cells_end_at_a_bound_and_reach_past_the_data_elsewhere(rng):
    x = rng.exponential(size=200)
    found = canvas(x, (0, np.inf))
    assert found.cells.edges[0] == 0
    assert x.max() < found.cells.edges[-2] < found.cells.edges[-1] == np.inf
    assert found.guess[-2] < found.guess.max() / 100
