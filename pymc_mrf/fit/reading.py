"""Check the data arguments of `fit_density`, and turn them into records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xarray import DataArray

from pymc_mrf.domains.columns import is_lazy, require_moderate
from pymc_mrf.domains.inputs import (
    as_bounds,
    as_finite,
    as_floats,
    as_non_negative,
    as_vector,
    refuse,
)
from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.records import Bounds, Records
from pymc_mrf.fit.tally import scan, tally


@dataclass(frozen=True)
class Data:
    """The data arguments of `fit_density`, as the user gave them."""

    x: Any
    intervals: Any
    brackets: Any
    counts: Any
    frequencies: Any
    survey_weights: Any
    effective_n: Any
    rounding: Any
    censored: Any
    truncated: Any
    mean: Any
    mean_error: Any

    def __post_init__(self) -> None:
        kinds = [k for k in ("x", "intervals", "brackets") if getattr(self, k) is not None]
        if len(kinds) > 1:
            raise ValueError(f"Give one of x, intervals and brackets; got {' and '.join(kinds)}.")
        for option, applies in _APPLIES_TO.items():
            if getattr(self, option) is not None and not set(kinds) & set(applies):
                raise ValueError(f"{option} describes {' or '.join(applies)}, which is not given.")
        if self.brackets is not None and self.counts is None:
            raise ValueError("brackets needs counts, one for each bracket.")
        if self.mean is None and self.mean_error is not None:
            raise ValueError("mean_error describes mean, which is not given.")

    def read(self, support: Bounds, atoms: np.ndarray) -> Records:
        """Return the distinct rows, whose weights add up to the effective sample size."""
        if self.brackets is not None:
            records, worth = self._read_brackets(support), 1.0
        elif self.intervals is not None:
            records, worth = self._read_intervals(support)
        else:
            records, worth = self._read_values(support, atoms)
        if self.effective_n is not None and records.weight.any():
            worth = positive_number(self.effective_n, "effective_n") / records.weight.sum()
        return records.scaled(worth).merged()

    def _read_values(self, support: Bounds, atoms: np.ndarray) -> tuple[Records, float]:
        x = _numbers([] if self.x is None else self.x)
        if not x.size:
            return Records.of([], []), 1.0
        extremes, pilot = scan(x)
        if not np.isfinite(extremes).all():
            refuse(~np.isfinite(x), x, "x", "missing or infinite")
        require_moderate(extremes, "x")
        floor, ceiling = _limits(self.censored, x.size, "censored")
        least, most = _limits(self.truncated, x.size, "truncated")
        _require_between(x, extremes, support, f"outside the support {support}")
        _require_between(x, extremes, (floor, ceiling), "beyond their censoring limits")
        _require_between(x, extremes, (least, most), "outside their truncation limits")
        rounding = as_non_negative(0 if self.rounding is None else self.rounding, "rounding")
        rounding = _per_row(rounding, x.size, "rounding")
        ties, weight, worth = self._weights(x.size)
        if any(np.ndim(column) for column in (floor, ceiling, least, most, rounding)):
            rows = _weighted(Records.of(x, x), ties, weight)
        else:
            rows = tally(x, ties, weight, pilot, [*extremes, *atoms])
        at_atom = rows.exact & np.isin(rows.lower, atoms)
        lower = np.where((rows.upper <= floor) & ~at_atom, -np.inf, rows.lower)
        upper = np.where((rows.lower >= ceiling) & ~at_atom, np.inf, rows.upper)
        half = np.where(lower == upper, 0, rounding / 2)
        columns = {"least": least, "most": most, "weight": rows.weight, "ties": rows.ties}
        rows = Records.of(lower - half, upper + half, rounding=rounding * ~at_atom, **columns)
        if self.censored is not None:
            shown = np.where(np.isinf(lower), upper, lower)
            _require_room(rows, support, shown, "x")
        return rows, worth

    def _read_intervals(self, support: Bounds) -> tuple[Records, float]:
        ends = interval_ends(self.intervals)
        least, most = _limits(self.truncated, len(ends), "truncated")
        ties, weight, worth = self._weights(len(ends))
        rows = _weighted(Records.of(*ends.T, least=least, most=most), ties, weight)
        _require_room(rows, support, ends, "intervals")
        return rows, worth

    def _read_brackets(self, support: Bounds) -> Records:
        edges = bracket_edges(self.brackets)
        counts = as_vector(as_non_negative(self.counts, "counts"), "counts")
        if counts.size != edges.size - 1:
            raise ValueError(
                f"The {edges.size} edges in brackets need {edges.size - 1} counts; got "
                f"{counts.size}. End the edges with np.inf for an open top bracket."
            )
        if self.effective_n is None:
            remedy = "For shares or weighted counts, give the sample size as effective_n."
            refuse(counts % 1 != 0, counts, "counts", "not whole numbers", remedy)
        lower, upper = edges[:-1], edges[1:]
        rows = Records.of(lower, upper, least=edges[0], most=edges[-1], weight=counts, ties=counts)
        _require_room(rows, support, np.column_stack([lower, upper]), "brackets")
        if lower[0] < upper[0]:
            # The first bracket owns its lower edge, which matters if there is a point mass.
            rows.lower[0] = np.nextafter(lower[0], -np.inf)
        before_point = np.append(rows.exact[1:], False) & ~rows.exact
        rows.upper[before_point] = np.nextafter(upper[before_point], -np.inf)
        return rows

    def _weights(self, size: int) -> tuple[np.ndarray | None, np.ndarray | None, float]:
        """Return each row's frequency and weight, and the observations a unit weight is worth."""
        ties, survey = (
            None if given is None else _per_row(as_non_negative(given, name), size, name, False)
            for name, given in [
                ("frequencies", self.frequencies),
                ("survey_weights", self.survey_weights),
            ]
        )
        if ties is not None:
            remedy = "Frequencies count repeats; give sampling weights as survey_weights."
            refuse(ties != np.floor(ties), ties, "frequencies", "not whole numbers", remedy)
        if survey is None:
            return ties, ties, 1.0
        if not np.any(survey if ties is None else survey * ties):
            raise ValueError("survey_weights are all zero. At least one must be positive.")
        survey = survey / survey.max()
        weight = survey if ties is None else survey * ties
        # Kish's effective sample size is sum(w)^2 / sum(w^2).
        worth = float(weight.sum() / (weight @ survey))
        return (survey > 0) * (1.0 if ties is None else ties), weight, worth


_APPLIES_TO = {
    "counts": ["brackets"],
    "frequencies": ["x", "intervals"],
    "survey_weights": ["x", "intervals"],
    "truncated": ["x", "intervals"],
    "rounding": ["x"],
    "censored": ["x"],
    "effective_n": ["x", "intervals", "brackets"],
}


def one_number(given: Any, name: str) -> float:
    value = as_finite(given, name)
    if value.size != 1:
        raise ValueError(f"{name} must be one number; got shape {value.shape}.")
    return value.item()


def positive_number(given: Any, name: str) -> float:
    if (value := one_number(given, name)) <= 0:
        raise ValueError(f"{name} must be positive; got {given}.")
    return value


def interval_ends(intervals: Any) -> np.ndarray:
    """Return a row of two ends for each interval."""
    if isinstance(intervals, tuple) and len(intervals) == 2:
        if all(isinstance(part, tuple) and len(part) == 2 for part in intervals):
            raise ValueError(
                f"intervals={intervals} could be two intervals or two columns. Write a list of "
                "rows, or a tuple of two arrays."
            )
        lower, upper = (as_vector(as_floats(e, "intervals"), "intervals") for e in intervals)
        ends = np.column_stack([lower, _per_row(upper, lower.size, "intervals", scalar=False)])
    else:
        ends = as_floats(intervals, "intervals")
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(
            "intervals must be a tuple (lower, upper) of two columns, or have a row "
            f"[lower, upper] for each value; got shape {ends.shape}."
        )
    refuse(np.isnan(ends).any(axis=1), ends, "intervals", "missing", "Write an open end as np.inf.")
    refuse(ends[:, 0] > ends[:, 1], ends, "intervals", "reversed")
    return ends


def bracket_edges(brackets: Any) -> np.ndarray:
    """Return the edges, of which two may be equal to make a bracket for a point mass."""
    if isinstance(brackets, Partition):
        return brackets.edges
    edges = as_vector(as_floats(brackets, "brackets"), "brackets")
    if edges.size < 2 or np.isinf(edges).all() or edges[0] == edges[-1]:
        raise ValueError(f"brackets needs two or more edges, some finite; got {brackets!r}.")
    refuse(np.isnan(edges), edges, "brackets", "missing", "Write an open end as np.inf.")
    falls = np.concatenate([[False], edges[1:] < edges[:-1]])
    refuse(falls, edges, "brackets", "below the one before", "Edges must be increasing.")
    return edges


def _numbers(x: Any) -> np.ndarray:
    """Return `x` as a vector, without copying an array of any real type, or computing Dask's."""
    if hasattr(x, "to_dask_array"):
        x = x.astype(float).to_dask_array()
    x = x.data if isinstance(x, DataArray) else x
    if is_lazy(x) and x.dtype.kind in "fiu":
        return as_vector(x.copy().compute_chunk_sizes() if np.isnan(x.size) else x, "x")
    values = np.asarray(x)
    plain = values.dtype.kind in "fiu" and not np.ma.is_masked(x)
    return as_vector(values if plain else as_floats(x, "x"), "x")


def _per_row(values: np.ndarray, size: int, name: str, scalar: bool = True) -> np.ndarray:
    if scalar and not values.ndim:
        return values
    if (column := as_vector(values, name)).size != size:
        raise ValueError(f"{name} needs a value for each of the {size} rows; got {column.size}.")
    return column


def _limits(pair: Any, size: int, name: str) -> Sequence[np.ndarray]:
    """Return the lower and upper limits, each a scalar or one for each row."""
    if pair is None or not isinstance(pair, tuple | list) or len(pair) != 2:
        return [np.array(limit) for limit in as_bounds(pair, name)]
    limits = []
    for given, default in zip(pair, (-np.inf, np.inf), strict=True):
        limit = _per_row(as_floats(default if given is None else given, name), size, name)
        refuse(np.isnan(limit), limit, name, "missing", "Write no limit as None or np.inf.")
        limits.append(limit)
    lower, upper = np.broadcast_arrays(*limits)
    refuse(lower >= upper, lower, name, "lower limits that are not below the upper ones")
    return limits


def _weighted(rows: Records, ties: np.ndarray | None, weight: np.ndarray | None) -> Records:
    return rows if ties is None or weight is None else rows._replace(ties=ties, weight=weight)


def _require_between(x: np.ndarray, extremes: np.ndarray, limits: Any, fault: str) -> None:
    lower, upper = (np.asarray(limit) for limit in limits)
    if extremes[0] < lower.max() or extremes[1] > upper.min():
        refuse((x < lower) | (x > upper), x, "x", fault, "Correct the values or the limits.")


def _require_room(rows: Records, support: Bounds, shown: np.ndarray, name: str) -> None:
    """Refuse the rows that no value within the support and the truncation limits could give."""
    cut = rows.within(support)
    empty = (cut.lower > cut.upper) | (cut.exact & (~rows.exact | np.isinf(cut.lower)))
    fault = f"wholly outside the support {support} or their truncation limits"
    refuse(empty & (rows.weight > 0), shown, name, fault)
