"""Count every stratum's rows in one set of cells, or say why that cannot be done exactly."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.atoms import Atoms
from pymc_mrf.fit.canvas import Canvas
from pymc_mrf.fit.heaping import Unheaped
from pymc_mrf.fit.heaps import Heaps
from pymc_mrf.fit.problem import _as_evidence, _tail_notes
from pymc_mrf.fit.reading import Data
from pymc_mrf.fit.records import Records
from pymc_mrf.fit.setting import Setting
from pymc_mrf.fit.strata import Strata, rows_of
from pymc_mrf.fit.ties import Ties

ENOUGH_CELLS, ENOUGH_PER_UNIT = 100, 8
# Cells: an interval this short counts as a point, and no cell is squeezed below the second.
POINT, THINNEST = 1 / 8, 0.4
# Standard deviations: the typical and the greatest width of the cells that hold whole intervals.
WIDE, WIDEST = 0.4, 1.0
# An estimated step of rounding may make neighbouring intervals overlap by this share.
SLACK = 0.03
INTERVALS = (
    "the data hold intervals, from censoring, brackets or coarse rounding, that span several "
    "cells (cells= with edges at their ends avoids that)"
)


class CannotPoolError(ValueError):
    """Its message completes a sentence that ends in "since"."""


class Tally(NamedTuple):
    canvas: Canvas
    places: np.ndarray
    """The edges, on a scale on which the cells were equal before any was moved."""
    counts: np.ndarray
    """A row for each stratum."""
    exposure: np.ndarray
    """The share of each cell in which values were recorded."""
    dispersion: float
    """How much lumpier heaps leave the sum of the rows than a random sample's."""
    seen: Records
    stratum: np.ndarray
    """That of each row `seen`."""
    atom_counts: np.ndarray
    """For each stratum, the weight on each point mass and then that of the rest."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, data: Data, strata: Strata, setting: Setting) -> Self:
        """Heaps and rounding are read from all the rows together, as few would not show them."""
        atoms, parts = zip(*_read(data, strata, setting), strict=True)
        rows, stratum = _stacked(parts)
        counted, of_counted = _stacked([own.counted for own in atoms])
        if not rows.weight.size:
            raise CannotPoolError("every value lies on a point mass")
        if np.any(rows.least != rows.least[0]) or np.any(rows.most != rows.most[0]):
            raise CannotPoolError("the limits of truncation differ from row to row")
        evidence = _as_evidence(rows, data, setting, None)
        assert isinstance(evidence, Unheaped)
        recorded = evidence.recorded.within(setting.support)
        canvas = _canvas(evidence.outline.scaled(evidence.worth), setting)
        places = np.arange(len(canvas.cells) + 1.0)
        if setting.cells is None:
            canvas, places = _around_intervals(canvas, recorded)
        cells = canvas.cells
        if setting.atoms.size and not all(map(Atoms.are_conjugate, atoms, parts, repeat(cells))):
            raise CannotPoolError("truncation or an interval ties a point mass to the density")
        counts = _count(
            rows, _cells_of(recorded, cells), evidence.heaps, stratum, cells, len(parts)
        )
        return cls(
            canvas,
            places,
            counts,
            cells.shares(recorded.least[0], recorded.most[0]).toarray()[0],
            1 / evidence.worth,
            recorded.join(counted),
            np.concatenate([stratum, of_counted]),
            np.array([own.counts(part) for own, part in zip(atoms, parts, strict=True)]),
            evidence.notes + _tail_notes(recorded, None, setting.support, None),
        )


def _read(data: Data, strata: Strata, setting: Setting) -> list[tuple[Atoms, Records]]:
    found = []
    for positions, worth in zip(strata.rows, strata.worth, strict=True):
        own = rows_of(data, positions)
        if own.x is not None and np.ndim(own.rounding) == 0:
            # With a step for each row, very many values are not tallied into intervals.
            own = replace(own, rounding=np.full(positions.size, own.rounding or 0))
        if own.survey_weights is not None:
            own = replace(own, effective_n=worth)
        found.append(Atoms.split(own.read(setting.support, setting.atoms), setting.atoms))
    return found


def _stacked(parts: Sequence[Records]) -> tuple[Records, np.ndarray]:
    """Return all the rows, and the part that each came from."""
    sizes = [part.weight.size for part in parts]
    return Records(*np.concatenate(parts, axis=1)), np.repeat(np.arange(len(parts)), sizes)


def _canvas(rows: Records, setting: Setting) -> Canvas:
    """Every cell is paid for in every stratum, so there are fewer than one sample would get."""
    canvas = setting.canvas(rows, None)
    count = canvas.cells.finite.sum()
    enough = int(max(ENOUGH_CELLS, ENOUGH_PER_UNIT * count / canvas.cells_per_unit))
    if setting.cells is None and setting.n_cells is None and count > enough:
        return setting._replace(n_cells=enough).canvas(rows, None)
    return canvas


def _place(x: np.ndarray, cells: Partition) -> np.ndarray:
    """Return how many cells lie below each value, running on evenly into an infinite one."""
    cell = cells.geometry.locate(x)
    return np.asarray(cell + 0.5 + (x - cells.centres[cell]) / cells.geometry.scale[cell])


def _interiors(rows: Records, cells: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Return the stretch of each row that must lie within one cell."""
    length = np.where(np.isfinite(rows.upper - rows.lower), rows.upper - rows.lower, 0)
    is_point = _place(rows.upper, cells) - _place(rows.lower, cells) < POINT
    lower = rows.lower + length * np.where(is_point, 0.5, SLACK)
    return lower, np.where(is_point, lower, rows.upper - length * SLACK)


def _around_intervals(canvas: Canvas, rows: Records) -> tuple[Canvas, np.ndarray]:
    """Move each edge that cuts an interval to the nearer end of it, or of all that overlap it.

    Return the places of the new edges among the old ones too.
    """
    cells, (lower, upper) = canvas.cells, _interiors(rows, canvas.cells)
    order = np.flatnonzero(lower < upper)[np.argsort(lower[lower < upper])]
    if not order.size:
        return canvas, np.arange(len(cells) + 1.0)
    starts = np.flatnonzero(lower[order] >= np.maximum.accumulate([-np.inf, *upper[order][:-1]]))
    first = np.minimum.reduceat(rows.lower[order], starts)
    last = np.maximum.reduceat(rows.upper[order], starts)
    widths = (_place(last, cells) - _place(first, cells)) / canvas.cells_per_unit
    shares = np.add.reduceat(rows.weight[order], starts) / rows.weight.sum()
    if widths.max() > WIDEST or shares @ widths**2 > WIDE**2:
        raise CannotPoolError(INTERVALS)
    inner = cells.edges[1:-1]
    near = np.maximum(np.searchsorted(first, inner) - 1, 0)
    nearer = np.where(inner - first[near] < last[near] - inner, first[near], last[near])
    inner = np.unique(np.where((first[near] < inner) & (inner < last[near]), nearer, inner))
    edges, places = [cells.edges[0]], [0.0]
    for edge, place in zip(inner, _place(inner, cells), strict=True):
        if places[-1] + THINNEST < place < len(cells) - THINNEST:
            edges.append(edge)
            places.append(place)
    moved = np.array([*places, len(cells)])
    return _on_edges(canvas, np.array([*edges, cells.edges[-1]]), moved), moved


def _on_edges(canvas: Canvas, edges: np.ndarray, places: np.ndarray) -> Canvas:
    cells = Partition(edges, tails=canvas.cells.tails)
    old, new = np.arange(len(canvas.cells)) + 0.5, (places[:-1] + places[1:]) / 2
    finite = canvas.cells.finite
    guess = np.exp(np.interp(new, old[finite], np.log(canvas.guess[finite]))) * np.diff(places)
    guess[~cells.finite] = canvas.guess[~finite]
    return canvas._replace(cells=cells, guess=guess, depth=np.interp(new, old, canvas.depth))


def _cells_of(rows: Records, cells: Partition) -> np.ndarray:
    """Return the one cell in which each row lies."""
    lower, upper = _interiors(rows, cells)
    first, last = cells.geometry.ends(lower, upper)
    if np.any(first != last):
        raise CannotPoolError(INTERVALS)
    return np.where(lower == upper, cells.geometry.locate(lower), first)


def _count(
    rows: Records,
    cell: np.ndarray,
    heaps: Heaps | None,
    stratum: np.ndarray,
    cells: Partition,
    strata: int,
) -> np.ndarray:
    """Return the table. A heap is spread in the same way in every stratum that has part of it."""
    weight, counts = rows.weight.copy(), np.zeros((strata, len(cells)))
    if heaps is not None:
        ties = Ties.among(rows)
        moved = _spread_by_value(heaps, ties.values, cells)
        share = weight[rows.exact] / np.bincount(ties.which, weight[rows.exact])[ties.which]
        layout = stratum[rows.exact], ties.which
        counts += (sparse.csr_array((share, layout), (strata, ties.values.size)) @ moved).toarray()
        weight[rows.exact] -= share * moved.sum(axis=1)[ties.which]
    np.add.at(counts, (stratum, cell), np.maximum(weight, 0))
    return counts


def _spread_by_value(heaps: Heaps, values: np.ndarray, cells: Partition) -> sparse.csr_array:
    """Return the weight that the heaps on each of the `values` put in each cell."""
    middles = (heaps.rows.lower + heaps.rows.upper) / 2
    value = np.searchsorted((values[:-1] + values[1:]) / 2, middles)
    # Spreading copies a row's `ties`, so they can say which value it came from.
    spread = Heaps(heaps.rows._replace(ties=value)).spread(cells)
    layout = spread.ties, cells.geometry.locate(spread.lower)
    return sparse.csr_array((spread.weight, layout), (values.size, len(cells)))
