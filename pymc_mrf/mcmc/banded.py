"""A Gaussian whose precision is banded plus a few dense columns, at O(k) an operation.

The precision is `L D L' + U U'`, with `L` unit lower triangular. `colour` applies a square root
`C` of the covariance, `whiten` its inverse and `pull_back` its transpose. With
`V = D^(-1/2) L^(-1) U` and `R R' = I + V'V`, that root is
`C = L^(-T) D^(-1/2) (I - V R^(-T) (R + I)^(-1) V')`. One more column may then be taken off.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import generic, kernel

WIDTH = 4
"""The most consecutive cells that one row of the precision may span."""
PAD = WIDTH - 1
"""Vectors end in this many zeros, so that the last rows need no special case."""
MAX_DOWNDATE = 0.9999


class Factor(NamedTuple):
    band: np.ndarray
    """Row i holds D[i], then the three entries of L below the diagonal in column i."""
    root: np.ndarray
    """D^(-1/2)"""
    columns: np.ndarray
    """V, transposed"""
    core: np.ndarray
    """R"""
    work: np.ndarray
    slack: np.ndarray
    """A unit vector along which the whitened Gaussian is stretched by `stretch[0]`."""
    stretch: np.ndarray

    @classmethod
    def empty(cls, size: int, rank: int) -> "Factor":
        return cls(
            band=np.zeros((size + PAD, WIDTH)),
            root=np.zeros(size),
            columns=np.zeros((rank, size + PAD)),
            core=np.zeros((rank, rank)),
            work=np.zeros(rank),
            slack=np.zeros(size + PAD),
            stretch=np.ones(1),
        )


@generic
def solve_lower(factor: Any, v: np.ndarray) -> Any:
    """Apply `D^(-1/2) L^(-1)` in place. With the next two, it is all that needs the band."""


@generic
def solve_upper(factor: Any, v: np.ndarray) -> Any:
    """Apply the transpose of `solve_lower`."""


@generic
def multiply_upper(factor: Any, v: np.ndarray) -> Any:
    """Undo `solve_upper`."""


@kernel
def factorise(
    factor: Factor, diagonal: np.ndarray, rows: np.ndarray, weights: np.ndarray, dense: np.ndarray
) -> float:
    """Factor `diag(diagonal) + sum(weight row row') + dense' dense`; return log det of `C^-1`.

    `rows[t, :, i]` spans cells i to i + 3. Rows are rotated in one at a time (Gentleman's
    method). Forming the matrix would square a condition number that third differences on a
    fine grid already push to 1e8.
    """
    band, size = factor.band, factor.root.size
    band[:], factor.stretch[0] = 0.0, 1.0
    for i in range(size):
        band[i, 0] = diagonal[i]
    for i in range(size):
        for t in range(weights.shape[0]):
            weight = weights[t, i]
            if weight > 0.0:
                a, b, c, d = rows[t, 0, i], rows[t, 1, i], rows[t, 2, i], rows[t, 3, i]
                for j in range(i, i + WIDTH):
                    pivot = band[j, 0] + weight * a * a
                    kept, added = 1.0, 0.0
                    if a != 0.0 and pivot > 0.0:
                        inverse = 1.0 / pivot
                        kept, added = band[j, 0] * inverse, weight * a * inverse
                    first, second, third = band[j, 1], band[j, 2], band[j, 3]
                    band[j, 0] = pivot
                    band[j, 1] = kept * first + added * b
                    band[j, 2] = kept * second + added * c
                    band[j, 3] = kept * third + added * d
                    a, b, c, d = b - a * first, c - a * second, d - a * third, 0.0
                    weight *= kept
                    if a == 0.0 and b == 0.0 and c == 0.0:
                        break
    root = factor.root
    for i in range(size):
        root[i] = 1.0 / np.sqrt(band[i, 0])
    return add_columns(factor, dense) - log_product(root)


@kernel
def downdate(factor: Factor, column: np.ndarray) -> float:
    """Take `column column'` off the precision, if need be in part; return the part taken."""
    copy(column, factor.slack)
    pull_back(factor, factor.slack)
    share = dot(factor.slack, factor.slack)
    if not share > 1e-2:
        return 0.0
    factor.slack[:] *= 1.0 / np.sqrt(share)
    factor.stretch[0] = 1.0 / np.sqrt(1.0 - min(share, MAX_DOWNDATE))
    return min(share, MAX_DOWNDATE) / share


@kernel
def _stretch(factor: Factor, scale: float, v: np.ndarray) -> None:
    if scale != 1.0:
        add_scaled((scale - 1.0) * dot(factor.slack, v), factor.slack, v)


@kernel
def log_product(values: np.ndarray) -> float:
    total, product = 0.0, 1.0
    for value in values:
        product *= value
        if not 1e-100 < product < 1e100:
            total += np.log(product)
            product = 1.0
    return total + np.log(product)


@kernel
def add_columns(factor: Factor, dense: np.ndarray) -> float:
    """Add `dense' dense` to the precision, and return what that adds to log det of `C^-1`."""
    columns, core = factor.columns, factor.core
    log_det = 0.0
    for a in range(core.shape[0]):
        copy(dense[a], columns[a])
        solve_lower(factor, columns[a])
        for b in range(a + 1):
            entry = dot(columns[a], columns[b]) - dot(core[a, :b], core[b, :b])
            core[a, b] = entry / core[b, b] if b < a else np.sqrt(1.0 + max(entry, 0.0))
        log_det += np.log(core[a, a])
    return log_det


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the inner product over the length of `left`."""
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Overwrite `target`, at a fraction of the cost of assigning to a slice.

    Its padding is cleared too, since an overflow in a refused proposal may have left NaN there.
    """
    for i in range(source.size):
        target[i] = source[i]
    for i in range(source.size, target.size):
        target[i] = 0.0


@kernel
def add_scaled(scale: float, source: np.ndarray, target: np.ndarray) -> None:
    """Add `scale * source` to the start of `target`."""
    for i in range(source.size):
        target[i] += scale * source[i]


@solve_lower.register(Factor)
def _solve_lower(factor: Factor, v: np.ndarray) -> None:
    band, root = factor.band, factor.root
    first = second = third = 0.0
    for i in range(root.size):
        solved = v[i] - first
        first = second + band[i, 1] * solved
        second = third + band[i, 2] * solved
        third = band[i, 3] * solved
        v[i] = solved * root[i]


@solve_upper.register(Factor)
def _solve_upper(factor: Factor, v: np.ndarray) -> None:
    band, root = factor.band, factor.root
    first = second = third = 0.0
    for i in range(root.size - 1, -1, -1):
        solved = v[i] * root[i] - band[i, 3] * third - band[i, 2] * second - band[i, 1] * first
        first, second, third = solved, first, second
        v[i] = solved


@multiply_upper.register(Factor)
def _multiply_upper(factor: Factor, v: np.ndarray) -> None:
    band, root = factor.band, factor.root
    for i in range(root.size):
        ahead = band[i, 1] * v[i + 1] + band[i, 2] * v[i + 2] + band[i, 3] * v[i + 3]
        v[i] = (v[i] + ahead) / root[i]


@kernel
def _project(factor: Factor, v: np.ndarray) -> None:
    for a in range(factor.work.size):
        factor.work[a] = dot(factor.columns[a], v)


@kernel
def _add_projected(factor: Factor, sign: float, v: np.ndarray) -> None:
    for a in range(factor.work.size):
        add_scaled(sign * factor.work[a], factor.columns[a], v)


@kernel
def _solve_core(factor: Factor, shift: float) -> None:
    core, work = factor.core, factor.work
    for a in range(work.size):
        for b in range(a):
            work[a] -= core[a, b] * work[b]
        work[a] /= core[a, a] + shift


@kernel
def _solve_core_transposed(factor: Factor, shift: float) -> None:
    core, work = factor.core, factor.work
    for a in range(work.size - 1, -1, -1):
        work[a] /= core[a, a] + shift
        for b in range(a):
            work[b] -= core[a, b] * work[a]


@kernel
def colour(factor: Factor, v: np.ndarray) -> None:
    """Turn standard normal `v` into a centred draw from the Gaussian, in place."""
    _stretch(factor, factor.stretch[0], v)
    if factor.work.size:
        _project(factor, v)
        _solve_core(factor, 1.0)
        _solve_core_transposed(factor, 0.0)
        _add_projected(factor, -1.0, v)
    solve_upper(factor, v)


@kernel
def whiten(factor: Factor, v: np.ndarray) -> None:
    """Undo `colour`, in place."""
    multiply_upper(factor, v)
    if factor.work.size:
        _project(factor, v)
        _solve_core_transposed(factor, 1.0)
        _add_projected(factor, 1.0, v)
    _stretch(factor, 1.0 / factor.stretch[0], v)


@kernel
def pull_back(factor: Factor, v: np.ndarray) -> None:
    """Turn a gradient into the gradient in whitened coordinates, in place."""
    solve_lower(factor, v)
    if factor.work.size:
        _project(factor, v)
        _solve_core(factor, 0.0)
        _solve_core_transposed(factor, 1.0)
        _add_projected(factor, -1.0, v)
    _stretch(factor, factor.stretch[0], v)
