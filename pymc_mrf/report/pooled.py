"""The results of one model for many densities: by group, by covariates, or by both."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_softmax

from pymc_mrf.domains.covariates import Covariate, plain
from pymc_mrf.domains.partition import Partition
from pymc_mrf.report import tree
from pymc_mrf.report.base import Fit
from pymc_mrf.report.groups import GroupedFits, listed
from pymc_mrf.report.observations import Observations
from pymc_mrf.report.result import DensityFit

# A group's draws in every cell take far more room than its deviation, so only some are kept.
KEPT_GROUPS = 8


class Design(NamedTuple):
    """How the fields add up in each stratum: a group, at some values of the covariates."""

    basis: np.ndarray
    """The value of each B-spline (rows) in each cell."""
    group: np.ndarray
    designs: Sequence[np.ndarray]
    """For each covariate, what its effects are multiplied by in each stratum."""
    sizes: np.ndarray

    def field(self, posterior: xr.Dataset, group: int, rows: Iterable[np.ndarray]) -> np.ndarray:
        """Return draws of the log masses, up to a constant, for a row of each covariate."""
        parts = [row @ posterior[f"effect_{i}"].values for i, row in enumerate(rows)]
        if "deviation" in posterior:
            parts.append(posterior["deviation"].values[:, :, group])
        return np.asarray(posterior["nu"].values + sum(parts) @ self.basis)

    def of_stratum(self, posterior: xr.Dataset, stratum: int) -> np.ndarray:
        return self.field(posterior, self.group[stratum], (d[stratum] for d in self.designs))

    def of_group(self, posterior: xr.Dataset, group: int) -> np.ndarray:
        """Return the log masses of a group, averaged over the covariates that its rows have."""
        if not self.designs:
            return self.field(posterior, group, ())
        total = np.full(posterior["nu"].shape, -np.inf)
        for stratum in np.flatnonzero(self.group == group).tolist():
            own = log_softmax(self.of_stratum(posterior, stratum), axis=-1)
            total = np.logaddexp(total, own + np.log(self.sizes[stratum]))
        return total


class JointFit(Fit):
    """A shared field, with deviations for groups and effects of covariates.

    Attributes
    ----------
    cells : Partition
    label : str
    covariates : tuple of str
    """

    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        super().__init__(idata, model)
        stored, settings = self._stored, self._settings
        self.cells = Partition(
            stored["edges"].values, closed=settings["closed"], tails=settings["tails"]
        )
        self.label, self._posterior = settings["label"], idata["posterior"].to_dataset()
        self._covariates = {fields[0]: Covariate(*fields) for fields in settings["covariates"]}
        self.covariates = tuple(self._covariates)
        designs = [stored[f"design_{i}"].values for i in range(len(self.covariates))]
        self._design = Design(
            stored["basis"].values, stored["group_of"].values, designs, stored["sizes"].values
        )

    @classmethod
    def of(
        cls,
        idata: xr.DataTree,
        model: Any,
        cells: Partition,
        design: Design,
        *,
        observed: Observations,
        owner: np.ndarray,
        atoms: np.ndarray,
        names: list[Any] | None,
        covariates: list[Covariate],
        smooth: bool,
        label: str,
        notes: Iterable[str],
    ) -> Self:
        """`owner` numbers the group of each `observed` row."""
        arrays: dict[str, Any] = {
            "edges": ("edge", cells.edges),
            "atoms": ("atom", atoms),
            "basis": (("knot", "cell"), design.basis),
            "group_of": ("stratum", design.group),
            "sizes": ("stratum", design.sizes),
            "owner": ("row", owner),
        }
        for i, matrix in enumerate(design.designs):
            arrays[f"design_{i}"] = ("stratum", f"component_{i}"), matrix
        settings: dict[str, Any] = {"closed": cells.closed, "tails": cells.tails}
        settings |= {"smooth": smooth, "label": label}
        settings |= {"covariates": covariates, "names": [plain(name) for name in names or ()]}
        idata = idata.copy()
        idata["observations"] = tree.observations_to_dataset(observed)
        result = cls._assemble(idata, model, arrays, settings, notes)
        if isinstance(result, GroupedFits):
            result._name(names or ())
        return result

    def _whole_group(self, group: int) -> DensityFit:
        rows, own = tree.read_observations(self.idata), self._stored["owner"].values == group
        assert rows is not None
        observed = rows.take(own) if own.any() else None
        return self._density(self._design.of_group(self._posterior, group), group, observed)

    def _at(self, group: int, values: Mapping[str, Any]) -> DensityFit:
        rows = [own.row(values.get(name, own.typical)) for name, own in self._covariates.items()]
        return self._density(self._design.field(self._posterior, group, rows), group, None)

    def _density(self, nu: np.ndarray, group: int, observed: Observations | None) -> DensityFit:
        posterior = self._posterior
        draws = posterior[[name for name, values in posterior.items() if values.ndim == 2]]
        draws["nu"] = posterior["nu"].copy(data=nu)
        if tree.ATOM_VARIABLE in posterior:
            draws[tree.ATOM_VARIABLE] = posterior[tree.ATOM_VARIABLE].isel(group=group, drop=True)
        groups = {"posterior": draws, "sample_stats": self.idata["sample_stats"].to_dataset()}
        return DensityFit.from_idata(
            xr.DataTree.from_dict(groups),
            self.cells,
            observed=observed,
            smooth=self._settings["smooth"],
            atoms=self._stored["atoms"].values,
            label=self.label,
            notes=self.notes,
            model=self.model,
        )

    def _read_values(self, values: Any, named: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
        """Return the values by covariate, and the one that has a list of them, if any."""
        if not isinstance(values, Mapping | pd.Series | None):
            raise TypeError(f"Name the covariate, as in at(age=40); there are {self.covariates}.")
        chosen = {str(name): v for name, v in ({} if values is None else values).items()} | named
        if unknown := [name for name in chosen if name not in self._covariates]:
            raise ValueError(f"There is no covariate {unknown[0]!r}; there are {self.covariates}.")
        varied = [name for name, value in chosen.items() if np.ndim(value)]
        if len(varied) > 1:
            raise ValueError(f"Only one covariate may have several values; got {varied}.")
        return chosen, varied[0] if varied else None

    def _facts(self) -> dict[str, str]:
        sizes, edges = self._posterior.sizes, self.cells.edges
        rows = tree.read_observations(self.idata)
        assert rows is not None
        facts = {
            "data": f"n = {round(rows.weight.sum(), 1):,.15g}",
            "covariates": ", ".join(self.covariates),
            "cells": f"{len(self.cells)}, from {edges[0]:.4g} to {edges[-1]:.4g}",
            "draws": f"{sizes['chain']} x {sizes['draw']}",
        }
        return {name: value for name, value in facts.items() if value}


class PooledFit(JointFit, GroupedFits):
    """Groups that share a field. `fit[group]` averages over any covariates in the group."""

    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        super().__init__(idata, model)
        self._name(self._settings["names"])
        self._kept = lru_cache(KEPT_GROUPS)(self._whole_group)

    def at(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> GroupedFits:
        """Return every group's density at the same covariates, which adjusts contrasts for them.

        A covariate that is left out is held at its median, or at its commonest category.
        """
        chosen, varied = self._read_values(values, named)
        if varied is not None:
            raise ValueError(f"With groups, {varied} needs one value; got {chosen[varied]}.")
        return GroupedFits({name: self._at(i, chosen) for i, name in enumerate(self)})

    def _member(self, number: int) -> DensityFit:
        return self._kept(number)

    def _title(self) -> str:
        return f"Pooled densities of {self.label}"

    def _facts(self) -> dict[str, str]:
        return {"groups": listed(self)} | super()._facts()


class ConditionalFit(JointFit):
    """A density that changes smoothly with covariates."""

    def at(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
        """Return the `DensityFit` at some values of the covariates, as in `fit.at(age=40)`.

        A covariate that is left out is held at its median, or at its commonest category. If one
        has a list of values, the result is a `GroupedFits` with a density for each.
        """
        chosen, varied = self._read_values(values, named)
        if varied is None:
            return self._at(0, chosen)
        each = [plain(value) for value in chosen[varied]]
        return GroupedFits({value: self._at(0, chosen | {varied: value}) for value in each})

    @cached_property
    def marginal(self) -> DensityFit:
        """The density averaged over the covariates in the data."""
        return self._whole_group(0)

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return `DensityFit.summary` at low, middle and high values of each covariate in turn."""
        tables = {name: self._along(name).summary(**options) for name in self.covariates}
        return pd.concat(tables, names=["covariate", "value", "quantity"])

    def plot(self, kind: str = "pdf", *, covariate: str | None = None, **options: Any) -> Any:
        """Plot the density at low, middle and high values of a covariate, by default the first.

        The other arguments are those of `plot_densities`.
        """
        name = self.covariates[0] if covariate is None else covariate
        fits = self._along(name)
        labels = _rounded([*fits]) if self._covariates[name].is_numeric else fits
        shown = {f"{name} = {label}": fit for label, fit in zip(labels, fits.values(), strict=True)}
        return GroupedFits(shown).plot(kind, **options)

    def _along(self, name: str) -> GroupedFits:
        self._read_values({name: None}, {})
        fits: GroupedFits = self.at({name: self._covariates[name].landmarks})
        return fits

    def _title(self) -> str:
        return f"Conditional density of {self.label}"


def _rounded(values: list[float]) -> list[str]:
    """Return increasing numbers as text, with three digits of the least gap between them."""
    decimals = 2 - int(np.floor(np.log10(np.diff(values).min())))
    return [f"{round(value, decimals):.15g}" for value in values]
