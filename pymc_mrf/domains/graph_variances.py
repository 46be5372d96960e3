"""The variances of an intrinsic field, from a sparse factor and with no dense inverse."""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.linalg import splu


def intrinsic_variances(adjacency: sparse.csr_array, components: np.ndarray) -> np.ndarray:
    """Return the diagonal of the Laplacian's pseudo-inverse, which is zero on an island."""
    degree, size = adjacency.sum(axis=1), np.bincount(components)[components]
    # Tying down one region of each component makes the matrix definite and changes no contrast.
    _, tied = np.unique(components, return_index=True)
    diagonal = degree.copy()
    diagonal[tied] += np.where(degree[tied] > 0, degree[tied], 1)
    factor = splu(
        sparse.csc_array(sparse.diags_array(diagonal) - adjacency),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    below = sparse.tril(factor.L, -1, "csc")
    variance = _inverse_diagonal(below.indptr, below.indices, below.data, factor.U.diagonal())
    with_mean = factor.solve(1 / size)
    of_mean = np.bincount(components, with_mean)[components] / size
    return np.where(size > 1, variance[factor.perm_c] - 2 * with_mean + of_mean, 0)


@njit(cache=True)
def _inverse_diagonal(
    start: np.ndarray, row: np.ndarray, lower: np.ndarray, pivot: np.ndarray
) -> np.ndarray:
    """Return the diagonal of the inverse of L D L', by Takahashi's recursion on L's pattern."""
    diagonal, inverse = 1 / pivot, np.zeros(lower.size)
    slot = np.full(pivot.size, -1)
    for j in range(pivot.size - 1, -1, -1):
        first, last = start[j], start[j + 1]
        slot[row[first:last]] = np.arange(first, last)
        for p in range(first, last):
            k = row[p]
            inverse[p] -= diagonal[k] * lower[p]
            for q in range(start[k], start[k + 1]):
                shared = slot[row[q]]
                if first <= shared < last:
                    inverse[shared] -= inverse[q] * lower[p]
                    inverse[p] -= inverse[q] * lower[shared]
        diagonal[j] -= np.sum(lower[first:last] * inverse[first:last])
    return diagonal
