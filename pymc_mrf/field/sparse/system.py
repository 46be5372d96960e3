"""Assemble a sparse block's terms into the records that the compiled moves take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_mrf.field.moves.state import Patches
from pymc_mrf.field.sparse.factoring import Factoring
from pymc_mrf.field.sparse.moves.state import (
    Expansion,
    Lists,
    Multipliers,
    Neighbourhood,
    Parts,
    Target,
    Work,
)
from pymc_mrf.mcmc.compiled import Foreign
from pymc_mrf.mcmc.linear import Form, Key
from pymc_mrf.mcmc.patterns import Index, Pattern
from pymc_mrf.mcmc.responses import BINOMIAL, NORMAL, POISSON, Responses

PIN, GUIDE = -1, -2
"""Families of rows, beside those of `Responses`."""
FAMILIES = (PIN, NORMAL, POISSON, BINOMIAL, GUIDE)
LONGEST_SPARSE_MEAN = 32
MAX_PAIRS = 100_000_000


class Term(NamedTuple):
    form: Form
    responses: Responses
    precision: tuple[Key, float] = ((), 1.0)
    """A product of scalars and its power, which multiply a normal term's sizes."""
    is_normalised: bool = False
    """The normalising constant of that precision is not accounted for elsewhere."""
    is_mean: bool = False
    """Its rows may span a whole field."""
    shared: int = 0
    """In a multinomial, each this many Poisson rows share a free log total."""
    levels: Form | None = None
    """If its rows are levels, the sum of the sites that shift with each."""
    patches: Patches | None = None
    """Under heavy tails, the local precision that each row shares."""

    @classmethod
    def of(cls, field: Form, rows: Any, responses: tuple[int, Any, Any], **options: Any) -> "Term":
        """Return the term whose predictors are `rows @ field`."""
        family, value, size = responses
        whole = Responses.of(family, value * np.ones(rows.shape[0]), size)
        return cls(field.through(rows, rows.shape[:1]), whole, **options)


class System:
    """`x` holds the `latents`, then one log total for each multinomial sample."""

    def __init__(self, terms: Sequence[Term], latents: int, address: int) -> None:
        self.terms = terms = sorted(terms, key=lambda term: FAMILIES.index(term.responses.family))
        self._lengths = [term.responses.value.size for term in terms]
        self._numbers: dict[tuple[Key, float], int] = {((), 1.0): 0}
        self.family = self._by_row([term.responses.family for term in terms])
        self.total = self._number_totals(latents)
        """For each row, the entry of `x` that is its log total, or -1."""
        self.size = max(latents, self.total.max(initial=0) + 1)
        columns, parts = self._entries(latents)
        entries = np.bincount(parts.entry, parts.base, columns.members.size + self.family.size)
        changing = np.bincount(parts.entry, parts.multiplier)[parts.entry] > 0
        self._rows = columns, entries
        self.factoring = self._factor_largest_table()
        normal = self._responses(NORMAL, PIN)
        rows = np.arange(normal.value.size)
        scaled = self._by_row([self._number(term.precision) for term in terms])[rows]
        needy = self._by_row([term.is_normalised for term in terms])[rows]
        self.target = Target(
            columns=columns,
            entries=entries,
            parts=Parts._make(each[changing] for each in parts),
            factored=self.factoring.record(),
            multipliers=self._multipliers(np.bincount(scaled, needy, len(self._numbers))),
            pins=int(np.count_nonzero(self.family == PIN)),
            normal=normal,
            precision=Parts(rows.astype(Index), normal.size.copy(), scaled.astype(Index)),
            poisson=self._responses(POISSON),
            binomial=self._responses(BINOMIAL),
            foreign=Foreign(address, np.zeros(latents), np.zeros(1), np.zeros(latents)),
        )

    def heavy_rows(self) -> tuple[np.ndarray, Patches]:
        """Return the rows with heavy tails, and their patches, which have a `df` each."""
        parts, count = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0))], 0
        for term, first in zip(self.terms, np.cumsum([0, *self._lengths]), strict=False):
            if term.patches is not None:
                index, size, df = term.patches
                parts.append((first + np.arange(index.size), count + index, size, df + 0 * size))
                count += size.size
        rows, *patches = map(np.concatenate, zip(*parts, strict=True))
        return rows, Patches._make(patches)

    def matrix(self) -> sparse.csr_array:
        """Return the rows at the present hyperparameters."""
        (starts, columns), entries = self._rows
        arrays = entries[: columns.size], columns.astype(int), starts.astype(int)
        return sparse.csr_array(arrays, (self.family.size, self.size))

    def has_layout_of(self, other: "System") -> bool:
        pairs = zip(
            [*self.target.columns, self.family], [*other.target.columns, other.family], strict=True
        )
        is_same = self.factoring.rows == other.factoring.rows
        return is_same and all(np.array_equal(*pair) for pair in pairs)

    def analyse(self) -> tuple[Pattern, Expansion]:
        """Return the pattern of the frames' factors, and a blank expansion."""
        starts, columns = (part.astype(int) for part in self.target.columns)
        lengths = np.diff(starts)
        spans = self._by_row([term.is_mean for term in self.terms]) * lengths
        # Dense rows cost the square of their number, and sparse ones the square of their length.
        dense = spans > max(LONGEST_SPARSE_MEAN, np.count_nonzero(spans > LONGEST_SPARSE_MEAN))
        row, is_paired = np.repeat(np.arange(lengths.size), lengths), ~dense
        is_paired[self.factoring.rows] = False
        partners = (np.arange(row.size) - starts[row] + 1) * is_paired[row]
        if partners.sum() > MAX_PAIRS:
            raise ValueError(
                f"The model's predictors hold {partners.sum():,} pairs of terms, over the limit of "
                f"{MAX_PAIRS:,}. Aggregate the observations, or use fewer covariates."
            )
        first = np.repeat(starts[row] - np.cumsum(partners) + partners, partners)
        left, right = np.repeat(columns, partners), columns[first + np.arange(first.size)]
        used = sparse.csr_array((np.ones(columns.size, bool), columns, starts), self.matrix().shape)
        pattern = Pattern.of(used[~dense].T @ used[~dense])
        blank = np.zeros(self.size), np.zeros(lengths.size), np.zeros(lengths.size)
        factored = np.zeros(pattern.panel_starts[-1] * bool(self.factoring.spread.nnz))
        return pattern, Expansion(
            *blank, pattern.slots(left, right), np.flatnonzero(dense), factored
        )

    def neighbourhood(self, adjacency: sparse.csr_array) -> Neighbourhood:
        """`adjacency` links the latents that are neighbours in a field."""
        adjacency = adjacency.copy()
        adjacency.resize((self.size, self.size))
        matrix = self.matrix()
        matrix.data = np.arange(matrix.nnz)
        by_column, pins = matrix.tocsc(), self.matrix()[: self.target.pins].tocoo()
        pin, share = np.full(self.size, -1), np.zeros(self.size)
        pin[pins.col], share[pins.col] = pins.row, pins.data
        return Neighbourhood(
            neighbours=_lists(adjacency.indptr, adjacency.indices),
            entries=_lists(by_column.indptr, by_column.data),
            rows=by_column.indices.astype(Index),
            pin=pin,
            share=share,
        )

    def work(self, dense: int) -> Work:
        size, rows = self.size, self.family.size
        shapes = dict.fromkeys(("z", "momentum", "gradient", "direction"), (size,))
        shapes |= dict.fromkeys(("predictor", "score", "information", "change"), (rows,))
        return Work(
            **{name: np.zeros(shape) for name, shape in shapes.items()},
            multipliers=np.zeros(len(self._numbers)),
            misses=np.zeros(self.target.pins),
            dense=np.zeros((dense, size)),
            support=np.zeros(2 * size, int),
            touched=np.zeros(rows, int),
            is_reached=np.zeros(size, bool),
            is_touched=np.zeros(rows, bool),
        )

    def _factor_largest_table(self) -> Factoring:
        """Only a multinomial's, and only if no hyperparameter enters its rows."""
        is_table = [bool(term.shared) and term.form.parts.keys() == {()} for term in self.terms]
        sizes = np.multiply(self._lengths, is_table)
        if not sizes.any():
            return Factoring.none(self.size)
        best = sizes.argmax()
        first = sum(self._lengths[:best])
        rows = self.matrix()[first : first + sizes[best]]
        return Factoring.of(rows, first, self.terms[best].shared)

    def _by_row(self, values: Sequence[int]) -> np.ndarray:
        return np.repeat(np.array(values, int), self._lengths)

    def _number(self, multiplier: tuple[Key, float]) -> int:
        return self._numbers.setdefault(multiplier, len(self._numbers))

    def _number_totals(self, first: int) -> np.ndarray:
        totals = [np.zeros(0, int)]
        for term, length in zip(self.terms, self._lengths, strict=True):
            totals.append(np.full(length, -1))
            if term.shared:
                totals[-1] = first + np.arange(length) // term.shared
                first += length // term.shared
        return np.concatenate(totals)

    def _entries(self, latents: int) -> tuple[Lists, Parts]:
        summed = np.flatnonzero(self.total >= 0)
        found = [(summed, self.total[summed], np.ones(summed.size), np.zeros(summed.size, int))]
        for term, first in zip(self.terms, np.cumsum([0, *self._lengths]), strict=False):
            for key, part in term.form.parts.items():
                part, number = part.tocoo(), self._number((key, 1.0))
                column = np.where(part.col == latents, -1, part.col)
                found.append((first + part.row, column, part.data, np.full(part.nnz, number)))
        row, column, base, multiplier = map(np.concatenate, zip(*found, strict=True))
        places, linear = np.unique((row * self.size + column)[column >= 0], return_inverse=True)
        entry = places.size + row
        entry[column >= 0] = linear
        starts = np.searchsorted(places // self.size, np.arange(self.family.size + 1))
        parts = Parts(entry.astype(Index), base, multiplier.astype(Index))
        return _lists(starts, places % self.size), parts

    def _responses(self, *families: int) -> Responses:
        chosen = [term.responses for term in self.terms if term.responses.family in families]
        columns = [(r.value, r.size, r.slack if r.slack.size else 0 * r.value) for r in chosen]
        return Responses.of(families[0], *np.hstack([np.zeros((3, 0)), *columns]))

    def _multipliers(self, rows: np.ndarray) -> Multipliers:
        keys, powers = zip(*self._numbers, strict=True)
        scalars = _lists(np.cumsum([0, *map(len, keys)]), np.array(sum(keys, ())))
        return Multipliers(scalars, np.array(powers, float), rows.astype(float))


def _lists(starts: np.ndarray, members: np.ndarray) -> Lists:
    return Lists(starts.astype(Index), members.astype(Index))
