"""What the columns of a user's table are checked for, before they are converted."""

from collections.abc import Mapping, Sized
from itertools import combinations
from typing import Any

import pandas as pd


def check_columns(most_rows: int, /, **columns: Any) -> None:
    """Refuse too many rows, and pandas objects that hold the same rows in different orders."""
    if isinstance(columns.get("covariates"), Mapping):
        columns |= {f"the covariate {k!r}": v for k, v in columns["covariates"].items()}
    for name, column in columns.items():
        if (rows := _rows(column)) > most_rows:
            raise ValueError(
                f"{name} has {rows:,} rows, and this fit takes up to {most_rows:,}. Count them in "
                "groups, or take a random sample."
            )
    indexes = {n: c.index for n, c in columns.items() if isinstance(c, pd.Series | pd.DataFrame)}
    for (first, left), (second, right) in combinations(indexes.items(), 2):
        if left.size == right.size and not left.equals(right) and left.isin(right).all():
            raise ValueError(
                f"{first} and {second} have the same index in different orders. Rows are paired "
                "by position: reindex one, or pass arrays."
            )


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
    is_key = label is None and hasattr(column, "numblocks")
    return default if name is None or name == "" or is_key else str(name)
