"""Keep a pandas index in a result's settings, so that its table comes back on the same one."""

from typing import Any

import pandas as pd


def describe_index(index: pd.Index) -> list[dict[str, Any]]:
    """Return each level's name, type and values, for JSON. Unusual labels become text."""
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    return [_describe_level(level) for level in levels]


def restore_index(levels: list[dict[str, Any]]) -> pd.Index:
    restored = [_restore_level(**level) for level in levels]
    return restored[0] if len(restored) == 1 else pd.MultiIndex.from_arrays(restored)


def _describe_level(level: pd.Index) -> dict[str, Any]:
    values = [_plain(value) for value in level.tolist()]
    keeps_type = level.dtype.kind in "iufbM" or level.dtype in ("str", "string", "category")
    dtype = str(level.dtype) if keeps_type else "object"
    return {"name": _plain(level.name), "dtype": dtype, "values": values}


def _restore_level(name: Any, dtype: str, values: list[Any]) -> pd.Index:
    labels = [_hashable(value) for value in values]
    return pd.Index(labels, dtype=dtype, name=_hashable(name), tupleize_cols=False)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, str | int | float | None) else str(value)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
