"""Several densities under their names, and the contrasts between them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains.covariates import plain
from pymc_mrf.report import contrast_plots
from pymc_mrf.report.base import Fit
from pymc_mrf.report.draws import Draws
from pymc_mrf.report.result import DensityFit

STATISTICS = ("mean", "median", "std", "gini", "quantile")
DECILES = np.arange(1, 10) / 10
MAX_LISTED = 8


class GroupedFits(Mapping[Any, DensityFit]):
    """Densities by group: `fit[group]` is one group's `DensityFit`.

    `fit_density(..., by=)` returns one of its two kinds, a `PooledFit` or a `SeparateFit`.
    """

    def __init__(self, fits: Mapping[Any, DensityFit]) -> None:
        self._fits = dict(fits)
        self._name(fits)

    def _name(self, names: Iterable[Any]) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}

    def _member(self, number: int) -> DensityFit:
        return list(self._fits.values())[number]

    def _number(self, group: Any) -> int:
        # A file holds a label such as a date or an interval as its text.
        for name in (group, plain(group)):
            if name in self._numbers:
                return self._numbers[name]
        raise KeyError(f"There is no group {group!r}. The groups are {listed(self)}.")

    def __getitem__(self, group: Any) -> DensityFit:
        return self._member(self._number(group))

    def __contains__(self, group: Any) -> bool:
        return group in self._numbers or plain(group) in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return "\n".join(f"{group}: {fit!r}" for group, fit in self.items())

    @property
    def draws(self) -> "GroupedDraws":
        """The methods of `DensityFit.draws`, whose results gain the dimension `group`."""
        return GroupedDraws(self)

    def select(self, groups: Iterable[Any]) -> "GroupedFits":
        """Return some of the groups, in the order given."""
        return GroupedFits({group: self[group] for group in groups})

    def contrast(
        self,
        statistic: str = "mean",
        reference: Any = None,
        *,
        q: ArrayLike | None = None,
        ratio: bool = False,
    ) -> xr.DataArray:
        """Return draws of how far each other group's statistic lies above that of `reference`.

        Parameters
        ----------
        statistic : {"mean", "median", "std", "gini", "quantile"}
        reference : optional
            A group, by default the first.
        q : array_like, optional
            The probabilities of the quantiles, by default the deciles.
        ratio : bool
            Divide by the reference's statistic, instead of subtracting it.
        """
        if statistic not in STATISTICS:
            raise ValueError(f"statistic must be one of {STATISTICS}; got {statistic!r}.")
        if q is not None and statistic != "quantile":
            raise ValueError(f'q is for the statistic "quantile", not for {statistic!r}.')
        if len(self) < 2:
            raise ValueError(f"A contrast needs two groups, but there is only {listed(self)}.")
        number = 0 if reference is None else self._number(reference)
        if statistic == "quantile":
            values = self.draws.ppf(DECILES if q is None else q)
        else:
            values = getattr(self.draws, statistic)()
        base, name = values.isel(group=number, drop=True), list(self)[number]
        others = values.drop_isel(group=number)
        if ratio and base.min() <= 0:
            raise ValueError(
                f"A ratio needs a positive {statistic} in the group {name!r}, but it can be "
                f"{float(base.min()):.3g}. Use ratio=False."
            )
        result = others / base if ratio else others - base
        return result.rename(f"{statistic}_{'ratio' if ratio else 'difference'}").assign_attrs(
            reference=plain(name)
        )

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return each group's `DensityFit.summary`, under its name."""
        tables = [pd.DataFrame(fit.summary(**options)) for fit in self.values()]
        return pd.concat(tables, keys=_index(self), names=["group", "quantity"])

    def plot(self, kind: str = "pdf", **options: Any) -> Any:
        """Plot the groups together. The arguments are those of `plot_densities`.

        Over eight in one panel are coloured in their order, and by default have no bands.
        """
        return contrast_plots.plot_groups(self, kind, options)

    def plot_contrast(
        self,
        statistic: str = "mean",
        reference: Any = None,
        *,
        q: ArrayLike | None = None,
        ratio: bool = False,
        ci_prob: float | None = None,
    ) -> Any:
        """Plot a `contrast` with its credible intervals, and return a `PlotCollection`.

        Several quantiles give a curve for each group, and anything else a point.
        """
        if statistic == "quantile" and q is None:
            q = np.linspace(0.05, 0.95, 19)
        draws = self.contrast(statistic, reference, q=q, ratio=ratio)
        label = self._member(0).label
        return contrast_plots.plot_contrast(draws, statistic, label, ratio, ci_prob)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the groups to one netCDF file, for `load`."""
        SeparateFit.of(self).save(path)


class GroupedDraws:
    def __init__(self, fits: GroupedFits) -> None:
        self._fits = fits

    def __dir__(self) -> list[str]:
        return [name for name in dir(Draws) if not name.startswith("_")]

    def __getattr__(self, name: str) -> Callable[..., xr.DataArray]:
        if name not in dir(self):
            raise AttributeError(f"draws has no {name!r}. Choose from {dir(self)}.")

        def stacked(*args: Any, **kwargs: Any) -> xr.DataArray:
            each = [getattr(fit.draws, name)(*args, **kwargs) for fit in self._fits.values()]
            joined = xr.concat(each, _index(self._fits), join="outer")
            return joined.transpose("chain", "draw", ...)

        return stacked


class SeparateFit(Fit, GroupedFits):
    """Groups that were each fitted on their own.

    Attributes
    ----------
    failures : dict
        For each group that could not be fitted, the error.
    """

    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        super().__init__(idata, model)
        self._name(self._settings["names"])
        self.failures, self._fits = dict(self._settings["failures"]), {}

    @classmethod
    def of(
        cls,
        fits: Mapping[Any, DensityFit],
        failures: Mapping[Any, str] | None = None,
        notes: Iterable[str] = (),
    ) -> Self:
        members, failures = list(fits.values()), dict(failures or {})
        trees = {str(number): fit.idata for number, fit in enumerate(members)}
        settings = {
            "names": [plain(name) for name in fits],
            "failures": [(plain(name), error) for name, error in failures.items()],
        }
        own = [f"In {name!r}: {note}" for name, fit in fits.items() for note in fit.notes]
        if len(own) > MAX_LISTED:
            own[MAX_LISTED:] = [f"{len(own) - MAX_LISTED:,} more notes are in fit[group].notes."]
        idata = xr.DataTree(children={"groups": xr.DataTree(children=trees)})
        result = cls._assemble(idata, None, {}, settings, [*notes, *own])
        result._name(fits)
        result.failures, result._fits = failures, dict(enumerate(members))
        return result

    def _number(self, group: Any) -> int:
        if error := self.failures.get(group) or self.failures.get(plain(group)):
            raise KeyError(f"The group {group!r} could not be fitted. {error}")
        return super()._number(group)

    def _member(self, number: int) -> DensityFit:
        if number not in self._fits:
            self._fits[number] = DensityFit(
                self.idata.children["groups"].children[str(number)].copy()
            )
        return self._fits[number]

    def _title(self) -> str:
        return f"Separate densities of {self._member(0).label}"

    def _facts(self) -> dict[str, str]:
        facts = {"groups": listed(self), "failed": listed(self.failures)}
        return {name: value for name, value in facts.items() if value}


def listed(names: Iterable[Any]) -> str:
    words = [str(name) for name in names]
    return ", ".join(words[:MAX_LISTED]) + f", ... ({len(words):,} in all)" * (
        len(words) > MAX_LISTED
    )


def _index(names: Iterable[Any]) -> pd.Index:
    return pd.Index(list(names), name="group", tupleize_cols=False)
