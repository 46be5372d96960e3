"""Turn the forms in which users hold neighbours into one checked sparse matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_mrf.domains.inputs import as_finite, as_non_negative, as_vector, refuse
from pymc_mrf.domains.labels import as_labels, in_order
from pymc_mrf.domains.partition import MAX_CELLS


def read_neighbours(given: Any) -> tuple[Any, Any]:
    """Return a matrix of weights, and the labels of its rows if it came with any."""
    if sparse.issparse(given):
        return given, None
    if hasattr(given, "id_order"):  # libpysal's W
        return given.sparse, given.id_order
    if hasattr(given, "unique_ids"):  # libpysal's Graph
        weights = given.adjacency
        return read_edges(weights.index.to_frame(), None, weights.to_numpy(), given.unique_ids)
    if hasattr(given, "nodes"):  # networkx
        edges = list(given.edges(data="weight", default=1.0))
        ends, weights = [edge[:2] for edge in edges], [edge[2] for edge in edges]
        return read_edges(ends, None, weights, _in_natural_order(list(given.nodes)))
    if isinstance(given, Mapping):
        ends = [(region, other) for region, others in given.items() for other in others]
        return read_edges(ends, None, None, _in_natural_order(list(given)))
    if isinstance(given, pd.DataFrame):
        columns = in_order(given.T, given.index, "the matrix's columns")
        return as_finite(columns, "the graph's matrix").T, given.index
    return as_finite(given, "the graph's matrix"), None


def _in_natural_order(nodes: list[Any]) -> list[Any]:
    """Sort numbered nodes: an array of data follows the numbers, not the order of insertion."""
    return sorted(nodes) if all(isinstance(node, int | np.integer) for node in nodes) else nodes


def read_edges(edges: Any, n: int | None, weights: Any, labels: Any) -> tuple[Any, pd.Index]:
    """Return the symmetric matrix of a list of edges, and the labels of its rows."""
    ends = edge_ends(edges)
    regions = _regions(ends, n) if labels is None else as_labels(labels, n)
    position = regions.get_indexer(ends).reshape(-1, 2)
    remedy = "Number the regions from 0 to n - 1, or list them all in labels."
    fault = f"not among the {len(regions)} regions"
    refuse(position < 0, ends.to_numpy().reshape(-1, 2), "edges", fault, remedy)
    weight = np.ones(len(position))
    if weights is not None:
        weight = as_vector(as_non_negative(weights, "weights"), "weights")
    if weight.size != len(position):
        raise ValueError(f"There are {weight.size} weights for {len(position)} edges.")
    shape = (len(regions), len(regions))
    _, first = np.unique(np.ravel_multi_index(position.T, shape), return_index=True)
    listed = sparse.csr_array((weight[first], position[first].T), shape=shape)
    if first.size < weight.size:
        fault = "at odds with an earlier weight for the same edge"
        refuse(listed[*position.T] != weight, weight, "weights", fault)
    return listed + listed.T - listed.T.multiply(listed != 0), regions


def edge_ends(edges: Any) -> pd.Index:
    """Return the two ends of the first edge, then those of the second, and so on."""
    rows = np.asarray(edges) if hasattr(edges, "shape") else list(edges)
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (2,):
        return pd.Index(rows.ravel()).infer_objects()
    for row in rows:
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != 2:
            raise ValueError(f"Each row of edges must be a pair of regions; got {row!r}.")
    return pd.Index([end for row in rows for end in row], tupleize_cols=False)


def _regions(ends: pd.Index, n: int | None) -> pd.Index:
    refuse(ends.isna(), ends.to_numpy(), "edges", "missing")
    if ends.size and ends.dtype.kind not in "iuf":
        return as_labels(ends.unique().sort_values(), n)
    size = int(np.max(ends.to_numpy(), initial=-1)) + 1 if n is None else n
    if not isinstance(size, int | np.integer) or not 0 < size <= MAX_CELLS:
        raise ValueError(
            f"A graph needs 1 to {MAX_CELLS:,} regions; got {size!r}. If the edges hold codes "
            "and not positions, list the codes in labels."
        )
    return pd.RangeIndex(size)


def checked_adjacency(matrix: Any) -> sparse.csr_array:
    """Return a symmetric copy with sorted indices, no diagonal and no stored zeros."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"The graph's matrix must be square; got shape {matrix.shape}. "
            "For a list of edges, write Graph.from_edges(edges, n)."
        )
    if not 0 < matrix.shape[0] <= MAX_CELLS:
        raise ValueError(f"A graph needs 1 to {MAX_CELLS:,} regions; got {matrix.shape[0]:,}.")
    weights = sparse.csr_array(matrix, dtype=float, copy=True)
    as_non_negative(weights.data, "the graph's weights")
    weights.eliminate_zeros()
    upper, lower = sparse.triu(weights, 1, "csr"), sparse.triu(weights.T, 1, "csr")
    if upper.nnz and lower.nnz and abs(upper - lower).max() > 1e-12 * upper.max():
        upper = _undo_row_standardising(upper, lower)
    half = upper if upper.nnz else lower
    adjacency = sparse.csr_array(half + half.T)
    adjacency.sum_duplicates()
    return adjacency


def _undo_row_standardising(upper: Any, lower: Any) -> Any:
    weights = sparse.csr_array(upper + lower.T)
    degree = np.diff(weights.indptr)
    mutual = not ((upper != 0) != (lower != 0)).nnz
    if mutual and np.allclose(weights.data * np.repeat(degree, degree), 1):
        return (upper != 0).astype(float)
    i, j = np.unravel_index(abs(upper - lower).argmax(), upper.shape)
    raise ValueError(
        f"The graph must be symmetric, but the weight is {upper[i, j]:g} from position {i} to {j} "
        f"and {lower[i, j]:g} back. For a sparse matrix A, A.maximum(A.T) makes it so."
    )
