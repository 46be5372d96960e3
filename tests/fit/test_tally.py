import tracemalloc

import numpy as np
import pytest

from pymc_mrf.fit import tally


@pytest.mark.parametrize("weighted", [False, True])
def test_rows_count_exactly_what_they_span(monkeypatch, rng, weighted):
    for name, value in {"CHUNK": 700, "MAX_DISTINCT": 100, "QUANTILES": 30}.items():
        monkeypatch.setattr(tally, name, value)
    x = np.where(rng.random(5000) < 0.1, 0.25, rng.normal(size=5000))
    weight = rng.random(x.size) if weighted else np.ones(x.size)
    rows = tally.tally(x, None, weight if weighted else None, *tally.scan(x)[::-1])
    inside = (x >= rows.lower[:, None]) & (x <= rows.upper[:, None])
    assert np.all(inside.sum(axis=0) == 1)
    np.testing.assert_array_equal(rows.ties, inside.sum(axis=1))
    np.testing.assert_allclose(rows.weight, inside @ weight)
    assert 0.25 in rows.lower[rows.exact]
    assert rows.lower.size < 70


def test_many_values_take_little_memory_and_few_rows(posed, rng):
    x = rng.standard_normal(20_000_000, dtype=np.float32)
    tracemalloc.start()
    problem = posed(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes
    assert problem.rows.weight.sum() == x.size
    assert problem.rows.weight.size < 3 * len(problem.canvas.cells)
    assert problem.notes == ()
