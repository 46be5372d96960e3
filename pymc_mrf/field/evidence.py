"""What likelihoods say about one field, as the arrays that the compiled moves read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from pymc_mrf.field.moves.state import Moments, Outcomes, Sums


@dataclass
class Evidence:
    """A log likelihood `counts . nu - exposure . exp(nu)`, plus sums, moments and outcomes."""

    counts: np.ndarray
    exposure: np.ndarray
    sees_level: bool = False
    sums: list[Sums] = field(default_factory=list)
    means: list[tuple[np.ndarray, float, float]] = field(default_factory=list)
    outcomes: Outcomes = field(default_factory=Outcomes.none)

    @classmethod
    def none(cls, size: int) -> "Evidence":
        return cls(np.zeros(size), np.zeros(size))

    def add_sums(self, weights: np.ndarray | sparse.csr_array, counts: np.ndarray) -> None:
        """Add `counts . log(weights @ exp(nu))`."""
        sums = as_sums(weights, counts)
        length = np.diff(sums.bounds)
        np.add.at(self.counts, sums.first[length == 1], sums.count[length == 1])
        keep = length > 1
        bounds = np.concatenate([[0], np.cumsum(length[keep])])
        kept = sums.weights[np.repeat(keep, length)]
        self.sums.append(Sums(sums.first[keep], bounds, kept, sums.count[keep]))

    def moments(self) -> Moments:
        values = np.reshape([mean[0] for mean in self.means], (-1, self.counts.size))
        observed = np.array([mean[1] for mean in self.means])
        return Moments(values, observed, np.array([mean[2] ** -2.0 for mean in self.means]))


def require_possible(possible: bool | np.bool_) -> None:
    if not possible:
        raise ValueError(
            "Some observations have probability zero under any field: they lie where there is no "
            "exposure, or too far into an infinite cell for its tail."
        )


def as_sums(weights: np.ndarray | sparse.csr_array, counts: np.ndarray) -> Sums:
    """Store each row that has a count as the run from its first positive weight to its last."""
    if isinstance(weights, np.ndarray):
        rows, cells = np.nonzero(weights)
        values = weights[rows, cells]
    else:
        rows = np.repeat(np.arange(counts.size), np.diff(weights.indptr))
        cells, values = weights.indices, weights.data
    keep = (values > 0) & (counts[rows] != 0)
    rows, cells, values = rows[keep], cells[keep].astype(np.int64), values[keep]
    used, starts, row, lengths = np.unique(
        rows, return_index=True, return_inverse=True, return_counts=True
    )
    require_possible(used.size == np.count_nonzero(counts))
    first = cells[starts]
    bounds = np.concatenate([[0], np.cumsum(cells[starts + lengths - 1] - first + 1)])
    packed = np.zeros(bounds[-1])
    packed[bounds[row] + cells - first[row]] = values
    return Sums(first, bounds, packed, counts[used].astype(float))


def join(parts: Sequence[Sums]) -> Sums:
    """Return several sets of sums as one."""
    lengths = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
    return Sums(
        np.concatenate([np.zeros(0, int), *(part.first for part in parts)]),
        np.cumsum(lengths),
        np.concatenate([[], *(part.weights for part in parts)]),
        np.concatenate([[], *(part.count for part in parts)]),
    )


def as_matrix(sums: Sums, size: int) -> sparse.csr_array:
    """Return the weights with a row for each sum."""
    offset = np.repeat(sums.first - sums.bounds[:-1], np.diff(sums.bounds))
    cells = np.arange(sums.weights.size) + offset
    return sparse.csr_array((sums.weights, cells, sums.bounds), shape=(sums.count.size, size))
