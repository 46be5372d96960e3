import numpy as np
import pytest
from scipy import sparse

from pymc_mrf.mcmc import banded
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.patterns import Pattern
from pymc_mrf.mcmc.sparse import SparseFactor, cholesky


def as_matrix(operation, factor, size):
    vectors = np.eye(size)
    for vector in vectors:
        operation(factor, vector)
    return vectors.T


@pytest.mark.parametrize(("size", "density"), [(1, 0), (7, 0), (30, 1), (150, 0.015), (200, 0.03)])
@pytest.mark.parametrize("rank", [0, 2])
def test_the_factor_is_a_square_root_of_the_dense_matrix(size, density, rank):
    rng = np.random.default_rng(0)
    rows = sparse.random_array((size, size), density=density, rng=rng).toarray()
    rows[:, 0] = size > 150  # an intercept
    matrix = sparse.coo_array(rows.T @ rows + np.eye(size))
    pattern, columns = Pattern.of(matrix), rng.normal(size=(rank, size))
    factor = SparseFactor.empty(pattern, rank)
    factor.values[pattern.slots(matrix.row, matrix.col)] = matrix.data
    handle = pack(factor)
    log_det = cholesky(handle, 0.0) + banded.add_columns(handle, columns)

    dense, root = matrix + columns.T @ columns, as_matrix(banded.colour, handle, size)
    assert 2 * log_det == pytest.approx(np.linalg.slogdet(dense)[1], abs=1e-6)
    np.testing.assert_allclose(root @ root.T @ dense, np.eye(size), atol=1e-7)
    np.testing.assert_allclose(as_matrix(banded.pull_back, handle, size), root.T, atol=1e-10)
    undone = as_matrix(banded.whiten, handle, size) @ root
    np.testing.assert_allclose(undone, np.eye(size), atol=1e-10)
