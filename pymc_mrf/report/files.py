"""Write a DataTree to one netCDF file, and read it back."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

ENGINE: Any = "h5netcdf"


def write(idata: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write beside `path` and then rename, so that a failure leaves an earlier file as it was."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save to {path}: it is a folder. Add a file name.")
    tree = xr.DataTree.from_dict(
        {node.path: _storable(node.to_dataset()) for node in idata.subtree}
    )
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder) / "fit.nc"
        tree.to_netcdf(draft, engine=ENGINE)
        with draft.open("rb+") as written:
            os.fsync(written)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def read(path: str | os.PathLike[str]) -> xr.DataTree:
    """Return the whole tree in memory, with the file closed."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with xr.open_datatree(file, engine=ENGINE, phony_dims="access") as tree:
                return tree.load()
        except (OSError, ValueError) as error:
            raise ValueError(
                f"{path} is not a file written by a fit's save method, or it is damaged: {error}"
            ) from error


def _storable(group: xr.Dataset) -> xr.Dataset:
    """Return the group with the labels and attributes that netCDF cannot hold as text."""
    group = group.copy()
    for name, variable in list(group.variables.items()):
        if variable.dtype.kind == "O":
            text = np.vectorize(str, otypes=[str])(variable.values)
            group = group.drop_indexes(name, errors="ignore") if name in group.coords else group
            group[name] = (variable.dims, text, variable.attrs)
    holders: list[Any] = [group, *group.variables.values()]
    for holder in holders:
        holder.attrs = {str(key): _attribute(value) for key, value in holder.attrs.items()}
    return group


def _attribute(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf":
        return value
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    return value if is_number else str(value)
