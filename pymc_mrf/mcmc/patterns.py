"""Where the Cholesky factor of a sparse matrix has entries. SciPy orders the matrix.

The factor is stored by supernodes: runs of columns with about the same rows, each a dense panel
that is kept column after column. Above its diagonal a panel holds nothing of use.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from pymc_mrf.mcmc.compiled import kernel

MAX_ENTRIES = 80_000_000
MOST_ZEROS = 0.2
"""The share of a panel that may be padding, since a few large ones are faster than many small."""
Index = np.uint32
"""numba checks a signed index for a negative value, which stops a loop from being vectorised."""


class Pattern(NamedTuple):
    """Where the factor of a matrix has entries. Supernodes are numbered s."""

    order: np.ndarray
    """The variables, in the order of their elimination."""
    first: np.ndarray
    """Supernode s has the columns `first[s]` to `first[s + 1] - 1`."""
    row_starts: np.ndarray
    rows: np.ndarray
    panel_starts: np.ndarray
    update_starts: np.ndarray
    updates: np.ndarray
    """For each supernode, lines (source, start, stop): these rows of a source are its columns."""

    @classmethod
    def of(cls, links: sparse.sparray) -> "Pattern":
        """Return the pattern for a symmetric matrix with entries where `links` has them."""
        links = sparse.csr_array(links)
        order = _fill_reducing_order(links)
        order = order[np.argsort(_postorder(_elimination_tree(*_below(links, order))[0]))]
        arrays = _below(links, order)
        parent, heights = _elimination_tree(*arrays)
        first = _supernodes(parent, heights)
        heights = heights[first[1:] - 1] + np.diff(first) - 1
        row_starts, panel_starts = (_starts(n) for n in (heights, heights * np.diff(first)))
        if panel_starts[-1] > MAX_ENTRIES:
            raise ValueError(
                f"The model's {order.size:,} variables are so linked that their Cholesky factor "
                f"has {panel_starts[-1]:,} entries, over the limit of {MAX_ENTRIES:,}. Use fewer "
                "cells or edges."
            )
        rows = _list_rows(*arrays, parent, first, row_starts)
        # A supernode's columns may come in any order. In the matrix's own, rows come in runs.
        nodes = np.arange(heights.size)
        within = np.lexsort([order, np.repeat(nodes, np.diff(first))])
        listed = np.repeat(nodes, heights) * order.size + np.argsort(within)[rows]
        order, rows = order[within], (np.sort(listed) % order.size).astype(Index)
        updates = _list_updates(first, row_starts, rows)
        return cls(order.astype(Index), first, row_starts, rows, panel_starts, *updates)

    def slots(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return where the entries that link these variables are stored."""
        size, place = self.order.size, np.argsort(self.order)
        row, column = np.maximum(place[left], place[right]), np.minimum(place[left], place[right])
        node, heights = np.searchsorted(self.first, column, "right") - 1, np.diff(self.row_starts)
        listed = np.repeat(np.arange(heights.size), heights) * size + self.rows
        depth = np.searchsorted(listed, node * size + row) - self.row_starts[node]
        start = self.panel_starts[node] + (column - self.first[node]) * heights[node]
        return np.asarray(start + depth, Index)


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


def _fill_reducing_order(links: sparse.csr_array) -> np.ndarray:
    """Order by minimum degree, with intercepts and the like last, since they slow it down."""
    degree = np.diff(links.indptr)
    crowded = degree > 10 * np.sqrt(degree.size) + 16
    rest = np.flatnonzero(~crowded)
    if rest.size:
        matrix = (links[rest][:, rest] != 0) + sparse.diags_array(degree[rest] + 1.0)
        options = {"SymmetricMode": True}
        found = spilu(matrix.tocsc(), 1, 1, permc_spec="MMD_AT_PLUS_A", options=options)
        rest = rest[np.argsort(found.perm_c)]
    return np.concatenate([rest, np.flatnonzero(crowded)])


def _below(links: sparse.csr_array, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row starts, and its columns, below the reordered diagonal."""
    lower = sparse.tril(links[order][:, order], -1, "csr")
    return lower.indptr.astype(int), lower.indices.astype(int)


@kernel
def _elimination_tree(starts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's parent, and its number of entries in the factor."""
    size = starts.size - 1
    parent, heights, seen = np.full(size, -1), np.full(size, 1), np.arange(size)
    for row in range(size):
        for column in columns[starts[row] : starts[row + 1]]:
            while seen[column] != row:
                seen[column] = row
                heights[column] += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
    return parent, heights


@kernel
def _postorder(parent: np.ndarray) -> np.ndarray:
    """Return new places for the columns, at which each follows straight on from its subtree."""
    size = parent.size
    counts, free, places = np.full(size + 1, 1), np.full(size + 1, size - 1), np.full(size, 0)
    for column in range(size):
        counts[parent[column]] += counts[column]
    for column in range(size - 1, -1, -1):
        places[column] = free[parent[column]]
        free[parent[column]] -= counts[column]
        free[column] = places[column] - 1
    return places


def _supernodes(parent: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return each one's first column, and then the number of columns."""
    first, filled = [0], 0
    for column, height in enumerate(heights.tolist()):
        width, filled = column + 1 - first[-1], filled + height
        stored = width * (height + (width - 1) / 2)
        if column and (parent[column - 1] != column or filled < (1 - MOST_ZEROS) * stored):
            first.append(column)
            filled = height
    return np.array([*first, parent.size])


@kernel
def _list_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    parent: np.ndarray,
    first: np.ndarray,
    row_starts: np.ndarray,
) -> np.ndarray:
    """Return the rows of each supernode: its columns, and the rows below its last one."""
    rows, filled = np.zeros(row_starts[-1], Index), np.full(parent.size, -1)
    for s in range(first.size - 1):
        for j in range(first[s + 1] - first[s]):
            rows[row_starts[s] + j] = first[s] + j
        filled[first[s + 1] - 1] = row_starts[s] + first[s + 1] - first[s]
    seen = np.arange(parent.size)
    for row in range(parent.size):
        for column in columns[starts[row] : starts[row + 1]]:
            while seen[column] != row:
                seen[column] = row
                if filled[column] >= 0:
                    rows[filled[column]] = row
                    filled[column] += 1
                column = parent[column]
    return rows


def _list_updates(
    first: np.ndarray, row_starts: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count = first.size - 1
    source = np.repeat(np.arange(count), np.diff(row_starts))
    target = np.searchsorted(first, rows, "right") - 1
    keys, start, length = np.unique(target * count + source, return_index=True, return_counts=True)
    target, source = np.divmod(keys, count)
    start -= row_starts[source]
    lines = np.column_stack([source, start, start + length])[source != target]
    return _starts(np.bincount(target[source != target], minlength=count)), lines
