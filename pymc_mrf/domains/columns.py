"""What the columns of a user's table are checked for, before they are converted."""

from collections.abc import Mapping, Sized
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from xarray import DataArray

MAX_ROWS = 20_000_000
"""For a fit that holds every row in memory, and has no limit of its own."""
# The priors take up to the fifth power of a scale, which must stay a float.
LEAST_SCALE, MOST_SCALE = 1e-50, 1e50


def check_columns(most_rows: int, /, **columns: Any) -> None:
    """Refuse too many rows, extreme scales, and pandas objects whose rows are in other orders."""
    check_sizes(most_rows, **columns)
    indexes = {
        name: column.index
        for name, column in _flat(columns).items()
        if isinstance(column, pd.Series | pd.DataFrame)
    }
    for (first, left), (second, right) in combinations(indexes.items(), 2):
        if left.size == right.size and not left.equals(right) and left.isin(right).all():
            raise ValueError(
                f"{first} and {second} have the same index in different orders. Rows are paired "
                "by position: reindex one, or pass arrays."
            )


def check_sizes(most_rows: int, /, **columns: Any) -> None:
    """Refuse too many rows, and extreme scales."""
    for name, column in _flat(columns).items():
        if (rows := _rows(column)) > most_rows:
            raise ValueError(
                f"{name} has {rows:,} rows, and this fit takes up to {most_rows:,}. Count them in "
                "groups, or take a random sample."
            )
        if rows and not is_lazy(column.data if isinstance(column, DataArray) else column):
            require_moderate(_floats_in(column), name)


def require_moderate(values: np.ndarray, name: str) -> None:
    """Refuse numbers so large, or all so small, that powers of them would not be floats."""
    top = max(-values.min(initial=0), values.max(initial=0))
    if not np.isfinite(top):
        top = np.abs(values[np.isfinite(values)]).max(initial=0)
    if top and not LEAST_SCALE <= float(top) <= MOST_SCALE:
        raise ValueError(
            f"{name} reaches a size of {top:.3g}, which must lie from {LEAST_SCALE} to "
            f"{MOST_SCALE}. Change its units, or remove any code for a missing value."
        )


def is_lazy(column: Any) -> bool:
    """Tell a Dask array, without importing Dask."""
    return hasattr(column, "numblocks")


def _floats_in(column: Any) -> np.ndarray:
    """Return the column if it holds floats. Its reader reports any other fault."""
    with suppress(ValueError):
        if (values := np.asarray(column)).dtype.kind == "f":
            return values
    return np.zeros(0)


def _flat(columns: dict[str, Any]) -> dict[str, Any]:
    named = columns.get("covariates")
    if not isinstance(named, Mapping):
        return columns
    return columns | {f"the covariate {name!r}": column for name, column in named.items()}


def _rows(column: Any) -> int:
    """Return the number of rows if it is known without reading them, and otherwise zero."""
    shape = getattr(column, "shape", None)
    if shape is None:
        return len(column) if isinstance(column, Sized) else 0
    return shape[0] if shape and isinstance(shape[0], int) else 0


def name_of(column: Any, label: Any, default: str) -> str:
    """Return the user's `label`, or else the column's own name."""
    name = getattr(column, "name", None) if label is None else label
    # A Dask array's name is the key of its tasks.
    is_key = label is None and is_lazy(column)
    return default if name is None or name == "" or is_key else str(name)
