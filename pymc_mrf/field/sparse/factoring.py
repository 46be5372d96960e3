"""Factor the predictors of a table of counts, whose samples are mixtures of a few curves.

With groups or covariates, each latent adds one shape on the cells to every sample, times a weight
of the sample's. Latents with the same weights add up to one curve, so the table's predictors are
`weights @ curves`: a few dense passes, however many latents enter each count.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from pymc_mrf.field.sparse.moves.state import Factored

TOLERANCE = 1e-10
MOST_WORK = 2
"""As a multiple of the entries of the plain rows."""


class Factoring(NamedTuple):
    """The rows from `first` on are `spread @ shapes`."""

    first: int
    weights: sparse.coo_array
    """A row for each sample, and a column for each curve."""
    spread: sparse.csr_array
    """The same weights, for every cell."""
    shapes: sparse.csc_array
    """What each latent adds to the curves, which lie end to end."""

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(
            0, sparse.coo_array((0, 0)), sparse.csr_array((0, 0)), sparse.csc_array((0, size))
        )

    @classmethod
    def of(cls, rows: sparse.csr_array, first: int, cells: int) -> Self:
        """Factor the `rows` of a table, sample after sample, if that is exact and saves work."""
        table = rows.tocsc()
        table.eliminate_zeros()
        (sample, cell), latent = np.divmod(table.indices, cells), table.tocoo().col
        # A matrix of rank one is known from the row and the column of any entry.
        pivot, size = table.indptr[latent], rows.shape[1]
        across, down = sample == sample[pivot], cell == cell[pivot]
        own = (table.data / table.data[pivot])[down], (sample[down], latent[down])
        weights, curve = _distinct(sparse.csc_array(own, (rows.shape[0] // cells, size)))
        if weights.nnz * cells > MOST_WORK * table.nnz:
            return cls.none(size)
        spread = sparse.kron(weights, sparse.eye_array(cells), "csr")
        places = (curve[latent] * cells + cell)[across], latent[across]
        shapes = sparse.csc_array((table.data[across], places), (spread.shape[1], size))
        is_exact = (abs(spread @ shapes - rows) - TOLERANCE * abs(rows)).max() <= 0
        return cls(first, weights.tocoo(), spread, shapes) if is_exact else cls.none(size)

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + self.spread.shape[0])

    def record(self) -> Factored:
        shapes, weights = self.shapes.tocoo(), self.weights
        cells = shapes.shape[0] // max(weights.shape[1], 1)
        breaks = (np.diff(shapes.row, prepend=-2) != 1) | (np.diff(shapes.col, prepend=-1) != 0)
        starts = np.flatnonzero(breaks)
        runs = shapes.col[starts], starts, shapes.row[starts], np.diff(starts, append=shapes.nnz)
        return Factored(
            first=self.first,
            stop=self.rows.stop,
            cells=cells,
            runs=np.column_stack(runs).astype(np.int64),
            shapes=shapes.data,
            pairs=np.column_stack(weights.coords).astype(np.int64),
            weights=weights.data,
            curves=np.zeros(shapes.shape[0]),
        )

    def precision(self, weights: np.ndarray) -> sparse.coo_array:
        """Return the lower triangle of `rows.T @ diag(weights) @ rows`, given all the weights."""
        between = self.spread.T @ sparse.diags_array(weights[self.rows]) @ self.spread
        return sparse.tril(self.shapes.T @ between @ self.shapes, format="coo")


def _distinct(columns: sparse.csc_array) -> tuple[sparse.csc_array, np.ndarray]:
    """Return those that differ by more than rounding, and which of them each column is."""
    digits, power = np.frexp(np.random.default_rng(0).uniform(1, 2, columns.shape[0]) @ columns)
    keys = np.ldexp(digits.round(11), power)
    _, kept, which = np.unique(keys, return_index=True, return_inverse=True)
    return columns[:, kept], which
