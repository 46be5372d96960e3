import numpy as np
import pytest

from pymc_mrf.mcmc import banded
from pymc_mrf.mcmc.compiled import pack

SIZE = 12


def as_matrix(operation, factor):
    vectors = np.eye(SIZE, SIZE + banded.PAD)
    for vector in vectors:
        operation(factor, vector)
    return vectors[:, :SIZE].T


@pytest.mark.parametrize("rank", [0, 3])
@pytest.mark.parametrize("relief", [0, 0.2])
def test_the_factor_is_a_square_root_of_the_dense_matrix(rank, relief):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2, 4, SIZE)) * (np.arange(SIZE) + np.arange(4)[:, None] < SIZE)
    weights, diagonal = rng.random((2, SIZE)), 1 + rng.random(SIZE)
    columns, taken_off = rng.normal(size=(rank, SIZE)), np.full(SIZE, float(relief))
    dense = np.zeros((SIZE + 3, SIZE + 3))
    for t, i in np.ndindex(weights.shape):
        dense[i : i + 4, i : i + 4] += weights[t, i] * np.outer(rows[t, :, i], rows[t, :, i])
    dense = dense[:SIZE, :SIZE] + np.diag(diagonal) + columns.T @ columns

    factor = pack(banded.Factor.empty(SIZE, rank))
    log_det = banded.factorise(factor, diagonal, rows, weights, columns)
    assert log_det == pytest.approx(np.linalg.slogdet(dense)[1] / 2)
    assert banded.downdate(factor, taken_off) == (relief > 0)

    root = as_matrix(banded.colour, factor)
    covariance = np.linalg.inv(dense - np.outer(taken_off, taken_off))
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-12)
    np.testing.assert_allclose(as_matrix(banded.whiten, factor) @ root, np.eye(SIZE), atol=1e-12)
    np.testing.assert_allclose(as_matrix(banded.pull_back, factor), root.T, atol=1e-12)


def test_copy_clears_padding_that_an_overflow_has_spoilt():
    target = np.full(5, np.nan)
    banded.copy(np.ones(2), target)
    assert target.tolist() == [1, 1, 0, 0, 0]
