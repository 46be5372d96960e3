"""The data behind a fit, as rows of weighted intervals."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pymc_mrf.domains.inputs import as_floats, as_non_negative, as_sample, as_vector, refuse
from pymc_mrf.domains.partition import Partition


class Observations(NamedTuple):
    """Rows of data. Each field has one entry per row, or one for all.

    Attributes
    ----------
    lower, upper
        The interval in which the value lies. Equal ends give an exact value.
    weight
        How many times the row counts. It need not be whole.
    least, most
        Truncation: a value beyond these limits would not have been recorded.
    """

    lower: Any
    upper: Any
    weight: Any = 1.0
    least: Any = -np.inf
    most: Any = np.inf

    def take(self, rows: Any) -> "Observations":
        return Observations(*(column[rows] for column in self))


def distinct_intervals(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the ends of the distinct intervals in order, and which of them each one is."""
    ends, which = np.unique(np.column_stack([lower, upper]).view(complex), return_inverse=True)
    return ends.real, ends.imag, which.ravel()


def checked(observed: Any, cells: Partition, atoms: np.ndarray) -> Observations:
    """Return raw values or `Observations` as float vectors of one length, possible on `cells`."""
    if not isinstance(observed, Observations):
        values = as_sample(observed, "observed")
        observed = Observations(values, values)
    columns = {}
    for field, given in observed._asdict().items():
        name = f"observed.{field}"
        columns[field] = as_vector(as_floats(given, name), name)
        refuse(np.isnan(columns[field]), columns[field], name, "missing")
    sizes = {field: column.size for field, column in columns.items()}
    if len(set(sizes.values()) - {1}) > 1:
        raise ValueError(f"The fields of observed need one length, or one value; got {sizes}.")
    rows = Observations(*map(np.array, np.broadcast_arrays(*columns.values())))
    as_non_negative(rows.weight, "observed.weight")
    refuse(rows.lower > rows.upper, rows.lower, "observed.lower", "above their upper ends")
    exact, counted = rows.lower == rows.upper, rows.weight > 0
    on_atom = exact & np.isin(rows.lower, atoms)
    for fault, least, most, exempt in (
        (f"outside the cells of {cells}", cells.edges[0], cells.edges[-1], on_atom),
        ("outside their truncation limits", rows.least, rows.most, False),
    ):
        lower, upper = np.maximum(rows.lower, least), np.minimum(rows.upper, most)
        possible = (lower < upper) | (exact & (lower == upper) & np.isfinite(lower))
        refuse(counted & ~(possible | exempt), rows.lower, "observed", fault)
    return rows


def from_counts(counts: Any, brackets: Any) -> Observations:
    """Return a row for each bracket. Values beyond the outer ones were not recorded."""
    edges = (brackets if isinstance(brackets, Partition) else Partition(brackets)).edges
    counts = as_vector(as_non_negative(counts, "counts"), "counts")
    if counts.size != edges.size - 1:
        raise ValueError(
            f"counts has {counts.size} values for {edges.size - 1} cells or brackets. "
            "Give the edges that were counted as brackets=."
        )
    return Observations(edges[:-1], edges[1:], counts, edges[0], edges[-1])


def recognise(data: xr.DataArray, cells: Partition) -> tuple[Observations, str] | None:
    """Return the rows that an observed variable holds, and their kind, if its form shows them."""
    values = data.values
    if values.dtype.kind in "iu" and values.shape == (len(cells),):
        return from_counts(values, cells), "cell counts"
    if values.dtype.kind != "f" or values.ndim == 0:
        return None
    if values.ndim == 1 and np.all((values >= cells.edges[0]) & (values <= cells.edges[-1])):
        return Observations(values, values), "exact values"
    if values.shape[1:] == (2,) and np.all(values[:, 0] <= values[:, 1]):
        return Observations(values[:, 0], values[:, 1]), "intervals"
    return None
