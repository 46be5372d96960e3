"""A Gaussian whose precision is sparse plus a few dense columns.

`SparseFactor` takes the `colour`, `whiten` and `pull_back` of the banded one. SciPy orders the
matrix. The factorisation is ours because it is repeated, in compiled code, for every proposal.

The Cholesky factor is stored by supernodes: runs of columns with one set of rows, each a dense
panel that is kept column after column.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from pymc_mrf.mcmc.banded import colour, multiply_upper, solve_lower, solve_upper
from pymc_mrf.mcmc.compiled import inlined, kernel, pack

MAX_ENTRIES = 60_000_000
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
        order = _fill_reducing_order(sparse.csr_array(links))
        lower = sparse.tril(sparse.csr_array(links)[order][:, order], -1, "csr")
        arrays = lower.indptr.astype(int), lower.indices.astype(int)
        parent, heights = _elimination_tree(*arrays)
        joins = (parent[:-1] == np.arange(1, order.size)) & (heights[:-1] == heights[1:] + 1)
        first = np.flatnonzero(np.concatenate([[True], ~joins, [True]]))
        heights = heights[first[:-1]]
        row_starts, panel_starts = (_starts(n) for n in (heights, heights * np.diff(first)))
        if panel_starts[-1] > MAX_ENTRIES:
            raise ValueError(
                f"The model's {order.size:,} variables are so linked that their Cholesky factor "
                f"has {panel_starts[-1]:,} entries, over the limit of {MAX_ENTRIES:,}. Use fewer "
                "cells or edges."
            )
        rows = _list_rows(*arrays, parent, first, row_starts)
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


class SparseFactor(NamedTuple):
    """`values` holds the matrix, then its factor. The fields from `columns` on are a `Factor`'s."""

    pattern: Pattern
    values: np.ndarray
    inverse: np.ndarray
    """One over the factor's diagonal."""
    ordered: np.ndarray
    gathered: np.ndarray
    depth: np.ndarray
    columns: np.ndarray
    core: np.ndarray
    work: np.ndarray
    slack: np.ndarray
    stretch: np.ndarray

    @classmethod
    def empty(cls, pattern: Pattern, rank: int) -> "SparseFactor":
        size = pattern.order.size
        shapes = pattern.panel_starts[-1], size, size, size, (rank, size), (rank, rank), rank, 0
        arrays = [np.zeros(shape) for shape in shapes]
        return cls._make([pattern, *arrays[:4], np.zeros(size, Index), *arrays[4:], np.ones(1)])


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
def _list_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    parent: np.ndarray,
    first: np.ndarray,
    row_starts: np.ndarray,
) -> np.ndarray:
    """Return the rows of each supernode's first column."""
    rows, filled = np.zeros(row_starts[-1], Index), np.full(parent.size, -1)
    for s in range(first.size - 1):
        rows[row_starts[s]], filled[first[s]] = first[s], row_starts[s] + 1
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


@inlined
def _panel(pattern: Pattern, s: int) -> tuple[int, int, int, int]:
    """Return where a supernode's values and rows start, and its width and height."""
    width, rows = pattern.first[s + 1] - pattern.first[s], pattern.row_starts[s]
    return pattern.panel_starts[s], rows, width, pattern.row_starts[s + 1] - rows


@inlined
def _at(values: np.ndarray, start: int, i: int) -> float:
    return values[np.uint64(start + i)]


@inlined
def _combine(
    values: np.ndarray, start: int, height: int, count: int, length: int, out: np.ndarray
) -> None:
    """Set `out` to the sum of `count` columns from row `start` down, each times its top entry."""
    for i in range(length):
        out[i] = 0.0
    for _ in range(count // 4):
        a, b, c, d = start, start + height, start + 2 * height, start + 3 * height
        p, q, r, s = values[a], values[b], values[c], values[d]
        for i in range(length):
            near = p * _at(values, a, i) + q * _at(values, b, i)
            out[i] += near + r * _at(values, c, i) + s * _at(values, d, i)
        start += 4 * height
    for _ in range(count % 4):
        top = values[start]
        for i in range(length):
            out[i] += top * _at(values, start, i)
        start += height


@kernel
def cholesky(factor: SparseFactor, ridge: float) -> float:
    """Turn `values` into its Cholesky factor, and return the log determinant of that.

    The diagonal is first raised by the share `ridge`.
    """
    pattern, values, change, depth = factor.pattern, factor.values, factor.gathered, factor.depth
    rows, log_det = pattern.rows, 0.0
    for s in range(pattern.first.size - 1):
        panel, top, width, height = _panel(pattern, s)
        for i in range(height):
            depth[_at(rows, top, i)] = i
        for j in range(width):
            factor.ordered[j] = ridge * values[panel + j * height + j]
        for u in range(pattern.update_starts[s], pattern.update_starts[s + 1]):
            source, source_top, count, tall = _panel(pattern, pattern.updates[u, 0])
            for j in range(pattern.updates[u, 1], pattern.updates[u, 2]):
                column = panel + height * np.int64(depth[_at(rows, source_top, j)])
                if count == 1:
                    top_entry = _at(values, source, j)
                    for i in range(j, tall):
                        slot = np.uint64(column + depth[_at(rows, source_top, i)])
                        values[slot] -= top_entry * _at(values, source, i)
                    continue
                _combine(values, source + j, tall, count, tall - j, change)
                for i in range(tall - j):
                    values[np.uint64(column + depth[_at(rows, source_top + j, i)])] -= change[i]
        for j in range(width):
            diagonal = panel + j * height + j
            _combine(values, panel + j, height, j, height - j, change)
            root = np.sqrt(max(values[diagonal] - change[0], 0.0) + factor.ordered[j] + 1e-200)
            inverse = factor.inverse[pattern.first[s] + j] = 1.0 / root
            for i in range(height - j):
                values[np.uint64(diagonal + i)] = (_at(values, diagonal, i) - change[i]) * inverse
            values[diagonal] = root
            log_det += np.log(root)
    return log_det


@solve_lower.register(SparseFactor)
def _solve_lower(factor: SparseFactor, v: np.ndarray) -> None:
    pattern, values, x, part = factor.pattern, factor.values, factor.ordered, factor.gathered
    for i in range(x.size):
        x[i] = v[pattern.order[i]]
    for s in range(pattern.first.size - 1):
        panel, top, width, height = _panel(pattern, s)
        column = pattern.first[s]
        if width == 1:
            solved = v[column] = x[column] * factor.inverse[column]
            for i in range(1, height):
                x[_at(pattern.rows, top, i)] -= solved * _at(values, panel, i)
            continue
        for i in range(height):
            part[i] = x[_at(pattern.rows, top, i)]
        for j in range(width):
            solved = v[column + j] = part[j] * factor.inverse[column + j]
            for i in range(j + 1, height):
                part[np.uint64(i)] -= solved * _at(values, panel + j * height, i)
        for i in range(width, height):
            x[_at(pattern.rows, top, i)] = _at(part, 0, i)


@solve_upper.register(SparseFactor)
def _solve_upper(factor: SparseFactor, v: np.ndarray) -> None:
    pattern, values, x, part = factor.pattern, factor.values, factor.ordered, factor.gathered
    for s in range(pattern.first.size - 2, -1, -1):
        panel, top, width, height = _panel(pattern, s)
        column = pattern.first[s]
        if width == 1:
            rest = v[column]
            for i in range(1, height):
                rest -= _at(values, panel, i) * x[_at(pattern.rows, top, i)]
            x[column] = rest * factor.inverse[column]
            continue
        for i in range(width, height):
            part[np.uint64(i)] = x[_at(pattern.rows, top, i)]
        for j in range(width - 1, -1, -1):
            rest = v[column + j]
            for i in range(j + 1, height):
                rest -= _at(values, panel + j * height, i) * _at(part, 0, i)
            part[j] = x[column + j] = rest * factor.inverse[column + j]
    for i in range(x.size):
        v[pattern.order[i]] = x[i]


@multiply_upper.register(SparseFactor)
def _multiply_upper(factor: SparseFactor, v: np.ndarray) -> None:
    pattern, values, x, part = factor.pattern, factor.values, factor.ordered, factor.gathered
    for i in range(x.size):
        x[i] = v[pattern.order[i]]
    for s in range(pattern.first.size - 1):
        panel, top, width, height = _panel(pattern, s)
        for i in range(height):
            part[i] = x[_at(pattern.rows, top, i)]
        for j in range(width):
            total = 0.0
            for i in range(j, height):
                total += _at(values, panel + j * height, i) * _at(part, 0, i)
            v[pattern.first[s] + j] = total


class Cholesky:
    """Factors symmetric SciPy matrices that have entries only where `links` has them."""

    def __init__(self, links: sparse.sparray) -> None:
        self.factor = SparseFactor.empty(Pattern.of(links), 0)
        self._handle = pack(self.factor)

    def factorise(self, matrix: sparse.sparray) -> float:
        """Return half the log determinant."""
        entries, values = sparse.tril(matrix, format="coo"), self.factor.values
        values[:] = 0
        values[self.factor.pattern.slots(entries.row, entries.col)] = entries.data
        return cholesky(self._handle, 0.0)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return a centred normal draw whose precision is the last matrix."""
        drawn = rng.standard_normal(self.factor.inverse.size)
        colour(self._handle, drawn)
        return drawn
