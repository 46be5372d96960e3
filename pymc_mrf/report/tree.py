"""Lay out a fit's DataTree so that it describes itself, and read it back."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pymc_mrf.domains.curves import Curves
from pymc_mrf.domains.curves_shapes import flat_curves, smooth_curves, with_atoms
from pymc_mrf.domains.inputs import as_finite, as_non_negative, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.report.base import require_version
from pymc_mrf.report.observations import Observations, recognise

FORMAT = "pymc_mrf.DensityFit"
FORMAT_VERSION = 1
SAMPLE_DIMS = ("chain", "draw")
ATOM_VARIABLE = "atom_probability"


class Description(NamedTuple):
    """What turns draws of a field into densities, and the words that go with them."""

    cells: Partition
    var_name: str
    smooth: bool
    atoms: np.ndarray
    label: str
    notes: tuple[str, ...]
    cell_counts: bool
    """Whether the observations are counts in these very cells."""

    def to_dataset(self) -> xr.Dataset:
        arrays = {
            "edges": ("edge", self.cells.edges),
            "tails": ("side", np.array(self.cells.tails)),
            "atoms": ("atom", self.atoms),
        }
        attrs = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "closed": self.cells.closed,
            "var_name": self.var_name,
            "smooth": int(self.smooth),
            "cell_counts": int(self.cell_counts),
            "label": json.dumps(self.label),
            "notes": json.dumps(self.notes),
        }
        return xr.Dataset(arrays, attrs=attrs)

    @classmethod
    def read(cls, idata: xr.DataTree) -> "Description":
        group = idata.children.get("density", xr.DataTree()).to_dataset()
        if group.attrs.get("format") != FORMAT:
            raise ValueError(
                "idata does not hold a density fit. For the DataTree of a model of your own, "
                "write DensityFit.from_idata(idata, cells)."
            )
        attrs = group.attrs
        require_version(attrs["format_version"], FORMAT_VERSION)
        left, right = group["tails"].values
        return cls(
            Partition(group["edges"].values, closed=attrs["closed"], tails=(left, right)),
            attrs["var_name"],
            bool(attrs["smooth"]),
            group["atoms"].values,
            json.loads(attrs["label"]),
            tuple(json.loads(attrs["notes"])),
            bool(attrs["cell_counts"]),
        )

    def curves(self, draws: xr.Dataset) -> Curves:
        """Return a density for each draw, chain after chain."""
        shape = smooth_curves if self.smooth else flat_curves
        curves = shape(self.cells, as_rows(draws[self.var_name]))
        if not self.atoms.size:
            return curves
        return with_atoms(curves, self.atoms, as_rows(draws[ATOM_VARIABLE]))

    def check(self, draws: xr.Dataset) -> None:
        """Raise a `ValueError` unless `draws` hold one field on these cells, and its atoms."""
        if self.var_name not in draws:
            raise ValueError(
                f"var_name is {self.var_name!r}, but the draws hold only {list(draws.data_vars)}."
            )
        field = draws[self.var_name]
        dims = [dim for dim in field.dims if dim not in SAMPLE_DIMS]
        if len(dims) != field.ndim - 2 or not field.size:
            raise ValueError(f"{self.var_name} needs chains and draws; got {dict(field.sizes)}.")
        if len(dims) > 1:
            example = {dim: field[dim].values[:1].tolist()[0] for dim in dims[:-1]}
            raise ValueError(
                f"{self.var_name} is a batch of fields. Select one, as in coords={example}."
            )
        if not dims or field.sizes[dims[0]] != len(self.cells):
            raise ValueError(
                f"cells has {len(self.cells)} cells, but {self.var_name} has sizes "
                f"{dict(field.sizes)}. Pass the partition that the model was built on."
            )
        as_finite(field.values, self.var_name)
        if self.atoms.size:
            self._check_atoms(draws)

    def _check_atoms(self, draws: xr.Dataset) -> None:
        if np.unique(self.atoms).size != self.atoms.size:
            raise ValueError(f"atoms must be distinct; got {self.atoms}.")
        given = draws.get(ATOM_VARIABLE, xr.DataArray())
        if set(SAMPLE_DIMS) - set(given.dims) or as_rows(given).shape[1] != self.atoms.size:
            raise ValueError(
                f"atoms={self.atoms.tolist()} needs a variable {ATOM_VARIABLE!r} among the draws, "
                f"with dims (chain, draw, atom); got sizes {dict(given.sizes)}."
            )
        total = as_non_negative(as_rows(draws[ATOM_VARIABLE]), ATOM_VARIABLE).sum(axis=1)
        refuse(total > 1 + 1e-9, total, f"the sum of {ATOM_VARIABLE}", "above one")


def require_tree(idata: Any) -> None:
    if not isinstance(idata, xr.DataTree):
        raise TypeError(f"idata must be the DataTree from pm.sample, not {type(idata).__name__}.")


def select_groups(idata: Any, coords: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    """Return the groups of a user's tree, cut down to `coords`."""
    require_tree(idata)
    groups = {name: child.to_dataset() for name, child in idata.children.items()}
    dims = {dim for group in groups.values() for dim in group.dims}
    if unknown := set(coords) - dims:
        raise ValueError(f"coords names {sorted(unknown)}, but idata has {sorted(map(str, dims))}.")
    return {
        name: group.sel({dim: label for dim, label in coords.items() if dim in group.dims})
        for name, group in groups.items()
    }


def find_observations(
    data: xr.Dataset, cells: Partition, name: str | None
) -> tuple[str, Observations, str] | None:
    """Return the name, rows and kind of the named observed variable, or of the only likely one."""
    if name is None:
        names = [str(key) for key, variable in data.items() if variable.ndim]
        found = recognise(data[names[0]], cells) if len(names) == 1 else None
        return None if found is None else (names[0], *found)
    if name not in data:
        raise ValueError(f"observed is {name!r}, but observed_data holds {list(data.data_vars)}.")
    if (found := recognise(data[name], cells)) is None:
        raise ValueError(
            f"observed_data[{name!r}] holds neither cell counts, values in the cells nor "
            "intervals. Pass the data as observed=, or as counts= and brackets=."
        )
    return name, *found


def observations_to_dataset(rows: Observations) -> xr.Dataset:
    """Return the rows, with a single value for each column that is constant."""
    columns = {
        field: column[0] if field != "lower" and np.all(column == column[0]) else ("row", column)
        for field, column in rows._asdict().items()
    }
    return xr.Dataset(columns)


def read_observations(idata: xr.DataTree) -> Observations | None:
    if "observations" not in idata.children:
        return None
    group = idata.children["observations"].to_dataset()
    columns = (group[field].values for field in Observations._fields)
    return Observations(*np.broadcast_arrays(*columns))


def as_rows(variable: xr.DataArray) -> np.ndarray:
    values = variable.transpose(*SAMPLE_DIMS, ...).values
    return values.reshape(values.shape[0] * values.shape[1], -1).astype(float, copy=False)
