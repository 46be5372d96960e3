"""Spread rounded values over the intervals that they stand for, so that ties leave no comb."""

from typing import Any

import numpy as np

from pymc_mrf.domains.inputs import as_non_negative
from pymc_mrf.fit.records import Records
from pymc_mrf.fit.ties import Ties

MAX_POINTS = 20_000_000


def in_sorted_rows(rows: np.ndarray, frequencies: Any) -> np.ndarray:
    """Return each row as often as it was seen, in an order that does not depend on the caller's."""
    if frequencies is not None:
        times = as_non_negative(frequencies, "frequencies").ravel()
        if times.size != len(rows) or np.any(times % 1) or times.sum() > MAX_POINTS:
            raise ValueError(
                f"frequencies needs a whole number for each of the {len(rows)} rows, with a total "
                f"of at most {MAX_POINTS:,}; got {times.size} that add up to {times.sum():g}."
            )
        rows = np.repeat(rows, times.astype(int), axis=0)
    return np.asarray(rows[np.lexsort(rows.T[::-1])])


def steps_of(rows: np.ndarray, rounding: Any) -> np.ndarray:
    """Return the step to which each column was rounded: as stated, or else as its ties show."""
    if rounding is None:
        ties = [Ties.among(Records.of(column, column)) for column in rows.T]
        return np.array([t.resolution() if t.values.size < len(rows) else 0.0 for t in ties])
    steps = as_non_negative(rounding, "rounding")
    if steps.shape not in ((), (rows.shape[1],)):
        raise ValueError(f"rounding must be one step, or one for each column; got {rounding!r}.")
    return np.broadcast_to(steps, rows.shape[1])


def unrounded(
    values: np.ndarray, step: float, rng: np.random.Generator, period: float | None = None
) -> np.ndarray:
    """Move each value within half a step, leaning towards the neighbour that has more values."""
    if not (step and values.size):
        return values
    turns = (0,) if period is None else (-period, 0, period)
    ordered = np.concatenate([np.sort(values) + turn for turn in turns])
    cuts = [np.searchsorted(ordered, values + reach * step) for reach in (-1.5, -0.5, 0.5, 1.5)]
    below, _, above = np.diff(cuts, axis=0)
    # An empty neighbour may lie past a bound, and then says nothing about the slope.
    slope = np.log(np.maximum(above, 1) / np.maximum(below, 1)) / 2 * (below * above > 0) + 1e-9
    place = np.log1p(rng.random(values.size) * np.expm1(slope)) / slope
    return np.asarray(values + step * (place - 0.5))


def rounding_notes(steps: np.ndarray, names: list[str]) -> list[str]:
    """Return a note for each step that was read from ties."""
    return [
        f"The values of {name} look rounded to steps of {step:.6g}, and were spread within them."
        for step, name in zip(steps, names, strict=True)
        if step
    ]
