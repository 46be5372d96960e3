"""What every result shares: its tree, its file, and how it shows itself."""

import html
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import xarray as xr

from pymc_mrf import report
from pymc_mrf.report import files

PREFIX = "pymc_mrf."


class Result:
    """A result that is rebuilt from its `idata` alone."""

    idata: xr.DataTree
    model: Any
    notes: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to one netCDF file, for `load`. A failure leaves an earlier file intact."""
        files.write(self.idata, path)

    def _title(self) -> str:
        raise NotImplementedError

    def _facts(self) -> dict[str, str]:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.idata,)

    def __repr__(self) -> str:
        facts = self._facts()
        width = max(10, *map(len, facts)) + 2
        lines = [f"  {name:<{width}}{value}" for name, value in facts.items()]
        return "\n".join([self._title(), *lines, *(f"  Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{html.escape(name)}</th><td {left}>{html.escape(value)}</td></tr>"
            for name, value in self._facts().items()
        )
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from typesetting the text between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<strong>{html.escape(self._title())}</strong><table>{rows}</table>{notes}</div>"
        )


class Fit(Result):
    """A result whose tree has a group `fit`, with all that the draws do not tell.

    Attributes
    ----------
    idata : DataTree
        Everything that the fit knows.
    model : pymc.Model or None
        None after loading or unpickling.
    notes : tuple of str
        What a reader of the results should know.
    """

    format_version: ClassVar[int] = 1

    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        self.idata, self.model = idata, model
        self._stored = idata.children.get("fit", xr.DataTree()).to_dataset()
        attrs, name = self._stored.attrs, type(self).__name__
        if attrs.get("format") != PREFIX + name:
            raise ValueError(f"idata does not hold a {name}. Pass the idata of one.")
        require_version(attrs["format_version"], self.format_version)
        self._settings = json.loads(attrs["settings"])
        self.notes = tuple(json.loads(attrs["notes"]))

    @classmethod
    def _assemble(
        cls,
        idata: xr.DataTree,
        model: Any,
        arrays: Mapping[str, Any],
        settings: Mapping[str, Any],
        notes: Iterable[str] = (),
    ) -> Self:
        """Return the fit of a copy of `idata`, with `_stored` arrays and `_settings` in JSON."""
        attrs = {
            "format": PREFIX + cls.__name__,
            "format_version": cls.format_version,
            "settings": json.dumps(settings),
            "notes": json.dumps(list(notes)),
        }
        idata = idata.copy()
        idata["fit"] = xr.Dataset(arrays, attrs=attrs)
        return cls(idata, model)


def require_version(found: int, known: int) -> None:
    if found > known:
        raise ValueError(
            f"The fit has format version {found}, and this pymc_mrf reads up to version {known}. "
            "Upgrade pymc_mrf."
        )


def load(path: str | os.PathLike[str]) -> Any:
    """Return the fit that `save` wrote. It has everything but `.model`."""
    idata = files.read(path)
    group = idata.children.get("fit", idata.children.get("density", xr.DataTree()))
    name = str(group.attrs.get("format", "")).removeprefix(PREFIX)
    if not name:
        raise ValueError(
            f"{path} does not hold a fit. For the DataTree of a model of your own, write "
            "DensityFit.from_idata(idata, cells)."
        )
    if not (name.endswith("Fit") and name in dir(report)):
        raise ValueError(f"{path} holds a {name}, which this pymc_mrf lacks. Upgrade pymc_mrf.")
    return getattr(report, name)(idata)
