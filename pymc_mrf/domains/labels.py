"""Match labelled data to regions."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr


def as_labels(given: Any, size: int | None = None) -> pd.Index:
    """Return distinct labels, `size` of them if that is given."""
    labels = given if isinstance(given, pd.Index) else pd.Index(given, tupleize_cols=False)
    if size not in (None, len(labels)):
        raise ValueError(
            f"There are {len(labels)} labels for {size} regions. List every region in labels, "
            "islands included."
        )
    if labels.has_duplicates:
        repeated = labels[labels.duplicated()].tolist()[0]
        raise ValueError(f"Each region needs a label of its own, but {repeated!r} is repeated.")
    return labels


def with_index(data: Any) -> Any:
    """Return a mapping or a DataArray with labels as pandas holds it, and other data as it is."""
    if isinstance(data, Mapping):
        return pd.Series(data)
    if isinstance(data, xr.DataArray) and data.ndim in (1, 2) and data.dims[0] in data.indexes:
        return data.to_pandas()
    return data


def index_of(data: Any) -> pd.Index | None:
    """Return the labels of the rows, if they have any."""
    data = with_index(data)
    return data.index if isinstance(data, pd.Series | pd.DataFrame) else None


def is_positions(labels: pd.Index) -> bool:
    """Return whether the labels are 0, 1, 2 and so on, which is what no labels look like."""
    return bool(labels.equals(pd.RangeIndex(len(labels))))


def in_order(data: Any, labels: pd.Index, name: str, labelled: bool = True) -> Any:
    """Return the rows of `data` in the order of `labels`. Rows with no labels stay as they are.

    >>> in_order({"b": 2, "a": 1}, pd.Index(["a", "b"]), "counts").tolist()
    [1, 2]
    """
    data, index = with_index(data), index_of(data)
    if index is not None and not index.equals(labels):
        rows = index.get_indexer(labels) if index.is_unique else None
        if rows is not None and rows.min() >= 0 and len(index) == len(labels):
            if not labelled:
                raise ValueError(
                    f"The index of {name} is shuffled, and the graph's matrix has no labels to "
                    f"match it with. Pass {name}.sort_index() if the index numbers the matrix's "
                    f"rows, or {name}.to_numpy() if it is already in their order."
                )
            return data.iloc[rows]
        if not (is_positions(index) or is_positions(labels)):
            raise ValueError(_mismatch(index, labels, name))
    length = len(data) if hasattr(data, "__len__") and getattr(data, "ndim", 1) > 0 else 1
    if length != len(labels):
        raise ValueError(f"{name} needs a row for each of {len(labels)} regions; it has {length}.")
    return data


def _mismatch(index: pd.Index, labels: pd.Index, name: str) -> str:
    faults = {
        "repeats": index[index.duplicated()],
        "lacks the region": labels[~labels.isin(index)],
        "has the unknown region": index[~index.isin(labels)],
    }
    found = [f"{fault} {which.tolist()[0]!r}" for fault, which in faults.items() if len(which)]
    return (
        f"The index of {name} {' and '.join(found)}. Give one row for each region, under its "
        "label, or an array in the regions' order."
    )
