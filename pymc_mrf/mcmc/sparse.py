"""A Gaussian whose precision is sparse plus a few dense columns.

`SparseFactor` takes the `colour`, `whiten` and `pull_back` of the banded one. The factorisation is
ours because it is repeated, in compiled code, for every proposal.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_mrf.mcmc.banded import colour, log_product, multiply_upper, solve_lower, solve_upper
from pymc_mrf.mcmc.compiled import inlined, kernel, pack
from pymc_mrf.mcmc.lanes import LANES, add_run, dot_run, leaf, load, plus_scaled, store, zeros
from pymc_mrf.mcmc.patterns import Index, Pattern

TILE = 4
"""The columns that `_update` takes at once."""
Panel = tuple[int, int, int, int]
"""Where a supernode's values and rows start, and its width and height."""


class SparseFactor(NamedTuple):
    """`values` holds the matrix, then its factor. The fields from `columns` on are a `Factor`'s."""

    pattern: Pattern
    values: np.ndarray
    inverse: np.ndarray
    """One over the factor's diagonal."""
    ordered: np.ndarray
    gathered: np.ndarray
    depth: np.ndarray
    """Of each row in the panel that is being factored."""
    landing: np.ndarray
    """The same for the rows of one of its sources."""
    columns: np.ndarray
    core: np.ndarray
    work: np.ndarray
    slack: np.ndarray
    stretch: np.ndarray

    @classmethod
    def empty(cls, pattern: Pattern, rank: int) -> "SparseFactor":
        size = pattern.order.size
        # A tile may read past the end of the last panel.
        own = map(np.zeros, (pattern.panel_starts[-1] + LANES, size, size, size + LANES))
        shapes: list[Any] = [(rank, size), (rank, rank), rank, 0]
        dense = map(np.zeros, shapes)
        return cls._make([pattern, *own, *np.zeros((2, size), Index), *dense, np.ones(1)])


@inlined
def _panel(pattern: Pattern, s: int) -> Panel:
    width, rows = pattern.first[s + 1] - pattern.first[s], pattern.row_starts[s]
    return pattern.panel_starts[s], rows, width, pattern.row_starts[s + 1] - rows


@leaf
def _at(values: np.ndarray, start: int, i: int) -> float:
    return values[np.uint64(start + i)]


@leaf
def _land(into: Any, column: int, i: int, stop: int, change: Any) -> None:
    """Take a tile's column off the panel's, for a source's rows from `i` until `stop`."""
    values, landing, spilled = into
    top = np.int64(_at(landing, 0, i))
    if i + LANES <= stop and _at(landing, i, LANES - 1) == top + LANES - 1:
        store(values, column + top, plus_scaled(load(values, column + top), -1.0, change))
        return
    store(spilled, 0, change)
    for lane in range(LANES):
        if i + lane < stop:
            values[np.uint64(column + _at(landing, i, lane))] -= spilled[lane]


@leaf
def _update(into: Any, target: Panel, source: Panel, j: int, stop: int) -> None:
    """Take off the target's columns the products of the source with its own rows from `j`.

    It does `TILE` rows at most, and none from `stop` on. Their sums stay in registers.
    """
    (values, landing, _), (panel, _, _, height), (start, _, count, tall) = into, target, source
    for i in range(j, tall, LANES):
        a = b = c = d = zeros()
        for k in range(count):
            part, top = load(values, start + k * tall + i), start + k * tall + j
            a = plus_scaled(a, _at(values, top, 0), part)
            b = plus_scaled(b, _at(values, top, 1), part)
            c = plus_scaled(c, _at(values, top, 2), part)
            d = plus_scaled(d, _at(values, top, 3), part)
        _land(into, panel + height * _at(landing, j, 0), i, tall, a)
        if j + 1 < stop:
            _land(into, panel + height * _at(landing, j, 1), i, tall, b)
        if j + 2 < stop:
            _land(into, panel + height * _at(landing, j, 2), i, tall, c)
        if j + 3 < stop:
            _land(into, panel + height * _at(landing, j, 3), i, tall, d)


@leaf
def _finish_column(values: np.ndarray, target: Panel, j: int, ridge: float) -> float:
    """Take off the earlier columns of its own tile, and divide by the root of its pivot."""
    panel, _, _, height = target
    diagonal = panel + j * height + j
    for k in range(j - j % TILE, j):
        above = panel + k * height + j
        add_run(-values[above], values, above, values, diagonal, height - j)
    root = values[diagonal] = np.sqrt(max(values[diagonal], 0.0) + ridge + 1e-200)
    inverse = 1.0 / root
    for i in range(1, height - j):
        values[np.uint64(diagonal + i)] *= inverse
    return inverse


@kernel
def cholesky(factor: SparseFactor, ridge: float) -> float:
    """Turn `values` into its Cholesky factor, and return the log determinant of that.

    The diagonal is first raised by the share `ridge`.
    """
    pattern, values, depth, landing = factor.pattern, factor.values, factor.depth, factor.landing
    rows, updates, into = pattern.rows, pattern.updates, (values, landing, factor.gathered)
    for s in range(pattern.first.size - 1):
        panel, top, width, height = target = _panel(pattern, s)
        for i in range(height):
            depth[_at(rows, top, i)] = i
        for j in range(width):
            factor.ordered[j] = ridge * _at(values, panel + j * height, j)
        for u in range(pattern.update_starts[s], pattern.update_starts[s + 1]):
            source, start, stop = _panel(pattern, updates[u, 0]), updates[u, 1], updates[u, 2]
            for i in range(start, source[3]):
                landing[np.uint64(i)] = depth[_at(rows, source[1], i)]
            for j in range(start, stop, TILE):
                _update(into, target, source, j, stop)
        for i in range(height if width > TILE else 0):
            landing[i] = i
        for j in range(width):
            if j and j % TILE == 0:
                _update(into, target, (panel, top, j, height), j, width)
            inverse = _finish_column(values, target, j, factor.ordered[j])
            factor.inverse[pattern.first[s] + j] = inverse
    return -log_product(factor.inverse)


@leaf
def _gather(rows: np.ndarray, top: int, count: int, x: np.ndarray, part: np.ndarray) -> None:
    for i in range(count):
        part[i] = x[_at(rows, top, i)]


@solve_lower.register(SparseFactor)
def _solve_lower(factor: SparseFactor, v: np.ndarray) -> None:
    pattern, values, x, part = factor.pattern, factor.values, factor.ordered, factor.gathered
    first, rows, inverse = pattern.first, pattern.rows, factor.inverse
    _gather(pattern.order, 0, x.size, v, x)
    for s in range(first.size - 1):
        (panel, top, width, height), column = _panel(pattern, s), first[s]
        if width == 1:
            solved = v[column] = x[column] * inverse[column]
            for i in range(1, height):
                x[_at(rows, top, i)] -= solved * _at(values, panel, i)
            continue
        _gather(rows, top, height, x, part)
        for j in range(width):
            solved = v[column + j] = part[j] * inverse[column + j]
            # Starting at a whole number of lanes lets each load follow straight on from a store.
            start = j + 1 + (-j - 1) % LANES
            for i in range(j + 1, min(start, height)):
                part[np.uint64(i)] -= solved * _at(values, panel + j * height, i)
            if start < height:
                add_run(-solved, values, panel + j * height + start, part, start, height - start)
        for i in range(width, height):
            x[_at(rows, top, i)] = _at(part, 0, i)


@solve_upper.register(SparseFactor)
def _solve_upper(factor: SparseFactor, v: np.ndarray) -> None:
    pattern, values, x, part = factor.pattern, factor.values, factor.ordered, factor.gathered
    first, rows, inverse, order = pattern.first, pattern.rows, factor.inverse, pattern.order
    for s in range(first.size - 2, -1, -1):
        (panel, top, width, height), column = _panel(pattern, s), first[s]
        if width == 1:
            rest = v[column]
            for i in range(1, height):
                rest -= _at(values, panel, i) * x[_at(rows, top, i)]
            x[column] = rest * inverse[column]
            continue
        _gather(rows, top, height, x, part)
        for j in range(width - 1, -1, -1):
            known = dot_run(values, panel + j * height + j + 1, part, j + 1, height - j - 1)
            part[j] = x[column + j] = (v[column + j] - known) * inverse[column + j]
    for i in range(x.size):
        v[order[i]] = x[i]


@multiply_upper.register(SparseFactor)
def _multiply_upper(factor: SparseFactor, v: np.ndarray) -> None:
    pattern, values, x, part = factor.pattern, factor.values, factor.ordered, factor.gathered
    first, rows = pattern.first, pattern.rows
    _gather(pattern.order, 0, x.size, v, x)
    for s in range(first.size - 1):
        panel, top, width, height = _panel(pattern, s)
        _gather(rows, top, height, x, part)
        for j in range(width):
            v[first[s] + j] = dot_run(values, panel + j * height + j, part, j, height - j)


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
