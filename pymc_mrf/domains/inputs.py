"""Turn the forms in which users hold numbers into checked float arrays."""

from collections.abc import Iterator, ValuesView
from math import prod
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd


def refuse(bad: np.ndarray, values: np.ndarray, name: str, fault: str, remedy: str = "") -> None:
    """Raise a `ValueError` that counts and locates the `bad` entries, if there are any."""
    if not np.any(bad):
        return
    first = tuple(int(i) for i in np.unravel_index(int(np.argmax(bad)), np.shape(bad)))
    if not first:
        raise ValueError(
            f"Values of {name} must not be {fault}; got {values[()]}. {remedy}".strip()
        )
    position = first[0] if len(first) == 1 else first
    raise ValueError(
        f"{int(np.sum(bad))} of {prod(np.shape(bad))} values of {name} are {fault}, "
        f"the first being {np.asarray(values[first])[()]} at position {position}. {remedy}".strip()
    )


def as_floats(data: Any, name: str) -> np.ndarray:
    """Return `data` as float64, with missing and masked entries as NaN. Text is an error."""
    if isinstance(data, Iterator | ValuesView):
        data = list(data)
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError(f"The rows of {name} must all have the same length.") from None
    if values.dtype.kind in "mMc":
        raise TypeError(f"{name} has dtype {values.dtype}. Convert it to real numbers.")
    if values.dtype.kind in "OUST":
        values = _from_objects(np.asarray(data, dtype=object), name)
    values = values.astype(np.float64, copy=False)
    return np.where(data.mask, np.nan, values) if np.ma.is_masked(data) else values


def _from_objects(entries: np.ndarray, name: str) -> np.ndarray:
    entries = np.where(pd.isna(entries), np.nan, entries)
    is_number = np.vectorize(lambda v: isinstance(v, Number | np.bool_), otypes=[bool])(entries)
    if not (entries.ndim or is_number):
        raise ValueError(f"{name} must be a number or an array of numbers; got {entries[()]!r}.")
    refuse(~is_number, entries, name, "not numbers", "Convert or remove them.")
    return entries


def as_finite(data: Any, name: str) -> np.ndarray:
    """Return `data` as float64, refusing NaN, masked and infinite entries."""
    values = as_floats(data, name)
    refuse(~np.isfinite(values), values, name, "missing or infinite")
    return values


def as_non_negative(data: Any, name: str) -> np.ndarray:
    """Return `data` as float64, refusing entries that are negative or not finite."""
    values = as_finite(data, name)
    refuse(values < 0, values, name, "negative")
    return values


def as_vector(values: np.ndarray, name: str) -> np.ndarray:
    """Return a scalar, a vector or a single column as a vector."""
    if values.ndim > 2 or (values.ndim == 2 and values.shape[1] != 1):
        raise ValueError(f"{name} must be one column of values, but has shape {values.shape}.")
    return values.reshape(-1)


def as_sample(data: Any, name: str = "x") -> np.ndarray:
    """Return observations as a vector of finite floats.

    >>> as_sample([[1], [2]])
    array([1., 2.])
    """
    return as_finite(as_vector(as_floats(data, name), name), name)


def as_bounds(pair: Any, name: str) -> tuple[float, float]:
    """Return `(lower, upper)` as floats, reading `None` as no bound."""
    if pair is None:
        return -np.inf, np.inf
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"{name} must be a pair (lower, upper); got {pair!r}.")
    lower, upper = pair
    lower, upper = as_floats(
        [-np.inf if lower is None else lower, np.inf if upper is None else upper], name
    )
    if not lower < upper:
        raise ValueError(f"{name} must have its lower end below its upper end; got {pair!r}.")
    return float(lower), float(upper)
