"""The result of fitting a normal mixture."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_mrf.domains.curves import log_sum
from pymc_mrf.domains.curves_normal import NormalCurves
from pymc_mrf.domains.partition import Partition
from pymc_mrf.report import observations, overview, tree
from pymc_mrf.report.base import Fit
from pymc_mrf.report.counts import shares_of_k
from pymc_mrf.report.distribution import REPLACED_GROUPS, DistributionFit, draw_groups
from pymc_mrf.report.loo import log_likelihood
from pymc_mrf.report.observations import Observations
from pymc_mrf.report.replicates import predictive_groups
from pymc_mrf.report.sheet import Sheet

ROLES = ("weights", "means", "sigmas")
MAX_CLUSTERED = 5000
CLUSTERED_DRAWS = 1000
PLOTTED_ROWS = 500
WHOLE_LINE, NO_ATOMS = Partition([-np.inf, 0, np.inf]), np.zeros(0)


class MixtureFit(DistributionFit, Fit):
    """Draws of a normal mixture, with the interface of `DensityFit`.

    The posterior holds `k`, the number of components, and `occupied`, the number that hold some of
    the data. For a Dirichlet process, which has infinitely many, `k` is the number occupied.
    """

    _own_group = "fit"

    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        tree.require_tree(idata)
        super().__init__(idata, model)
        self.atoms, self.smooth, self.label = NO_ATOMS, True, self._settings["label"]
        self.group = draw_groups(idata.children)[0]
        self.observed = tree.read_observations(idata)
        self._sample = idata[self.group].to_dataset()

    @classmethod
    def from_idata(
        cls,
        idata: xr.DataTree,
        name: str = "",
        *,
        observed: Any = None,
        label: str = "x",
        notes: Iterable[str] = (),
        model: Any = None,
    ) -> Self:
        """Return the fit for the mixture called `name` in a model of your own.

        `observed`, for plots and `loo`, is raw values, `Observations` or a name in `observed_data`.
        The fit's own tree has the mixture's variables only, without their prefix.
        """
        groups, prefix = tree.select_groups(idata, {}), f"{name}_" if name else ""
        rows = _rows(observed, groups.get("observed_data", xr.Dataset()))
        draws = {group: _own(groups[group], prefix, name) for group in draw_groups(groups)}
        occupied = groups.get("sample_stats", xr.Dataset()).get(f"{prefix}occupied")
        if occupied is not None and "posterior" in draws:
            sample = draws["posterior"]
            draws["posterior"] = sample.assign(k=sample.get("k", occupied), occupied=occupied)
        groups = {key: group for key, group in groups.items() if key not in REPLACED_GROUPS} | draws
        if rows is not None:
            groups["observations"] = tree.observations_to_dataset(rows)
        groups |= predictive_groups(str(label), curves_of, draws, rows)
        own = xr.DataTree.from_dict({"/": xr.Dataset(attrs=idata.attrs), **groups})
        notes = (notes,) if isinstance(notes, str) else notes
        return cls._assemble(own, model, {}, {"label": str(label)}, notes)

    @cached_property
    def curves(self) -> NormalCurves:  # type: ignore[override]
        return curves_of(self._sample)

    def k_probabilities(self, *, occupied: bool = False) -> pd.Series:
        """Return the posterior of the number of components, or of those that hold some data."""
        if (name := "occupied" if occupied else "k") not in self._sample:
            raise ValueError(f"The draws have no {name!r} until the mixture is fitted to a sample.")
        return shares_of_k(self._sample[name])

    def _counts(self) -> pd.DataFrame:
        found = [name for name in ("k", "occupied") if name in self._sample]
        return pd.DataFrame({name: shares_of_k(self._sample[name]) for name in found}).fillna(0)

    def coclustering(self, rows: Any = None) -> xr.DataArray:
        """Return the probability that two observations come from the same component.

        `rows` picks some of them by position. Each draw gives the chance exactly, and up to 1,000
        evenly spaced draws are averaged.
        """
        index = np.arange(self._seen().lower.size)[slice(None) if rows is None else rows].ravel()
        if index.size > MAX_CLUSTERED:
            raise ValueError(
                f"coclustering takes up to {MAX_CLUSTERED:,} observations; got {index.size:,}. "
                "Pick some by position, as in rows=slice(0, None, 100)."
            )
        chosen = np.linspace(0, self.curves.size - 1, min(self.curves.size, CLUSTERED_DRAWS))
        together, seen = np.zeros((index.size, index.size)), self._seen().take(index)
        for draws in np.array_split(chosen.astype(int), -(-chosen.size // 20)):
            chances = _memberships(self.curves.take(draws), seen)
            together += chances @ chances.T / chosen.size
        together[index[:, None] == index] = 1
        return xr.DataArray(together, {"row": index, "other": index}, name="coclustering")

    def plot(self, kind: str = "pdf", **options: Any) -> Any:  # type: ignore[override]
        """Plot the `"pdf"` or `"cdf"` as `DensityFit.plot` does, or `"k"` or `"coclustering"`.

        The last two are drawn by Matplotlib, and take no options.
        """
        plots: dict[str, Any] = {"k": self._plot_k, "coclustering": self._plot_coclustering}
        if kind in ("pdf", "cdf"):
            return super().plot(kind, **options)
        if kind not in plots:
            raise ValueError(f'kind must be "pdf", "cdf", "k" or "coclustering"; got {kind!r}.')
        if options:
            raise ValueError(f"The plot {kind!r} takes no options; got {list(options)}.")
        return plots[kind]()

    def _plot_k(self) -> Any:
        if (table := self._counts()).empty:
            raise ValueError("A Dirichlet process has no finite k until it is fitted to a sample.")
        table, sheet = table.T.drop_duplicates(keep="last").T, Sheet(7.5, 4.2)
        width, words = 0.8 / table.shape[1], {"k": "All", "occupied": "Occupied"}
        for place, (name, column) in enumerate(table.items()):
            left = table.index - 0.4 + place * width
            sheet.axes.bar(left, column, width, align="edge", label=words[str(name)])
        sheet.name_axes("Components", "Probability")
        sheet.axes.locator_params(axis="x", integer=True)
        sheet.axes.spines[["top", "right"]].set_visible(False)
        sheet.axes.legend(frameon=False)
        return sheet.collection

    def _plot_coclustering(self) -> Any:
        seen = self._seen()
        order = np.argsort(seen.lower, kind="stable")[:: seen.lower.size // PLOTTED_ROWS + 1]
        values, sheet = (seen.lower + seen.upper)[order] / 2, Sheet(6.5, 5.2)
        image = sheet.axes.imshow(self.coclustering(order), "Blues", vmin=0, vmax=1, origin="lower")
        ticks = np.unique(np.linspace(0, values.size - 1, 6).astype(int))
        for axis in (sheet.axes.xaxis, sheet.axes.yaxis):
            axis.set_ticks(ticks, [f"{value:.4g}" for value in values[ticks]])
        sheet.name_axes(*[f"{self.label}, in order"] * 2)
        sheet.key(image, "Probability of sharing a component")
        return sheet.collection

    def _seen(self) -> Observations:
        if self.observed is None:
            raise ValueError("coclustering needs the data. Give them to from_idata as observed=.")
        return self.observed

    def _title(self) -> str:
        kind = "Dirichlet process" if "sticks" in self._sample else "normal"
        return f"{self.group.capitalize()} {kind} mixture for {self.label}"

    def _facts(self) -> dict[str, str]:
        facts = overview.density_facts(self)
        for name, column in self._counts().T.drop_duplicates().T.items():
            likeliest = column.nlargest(4).sort_index()
            facts[str(name)] = ", ".join(f"{k} ({p:.2f})" for k, p in likeliest.items() if p)
        return facts


def curves_of(draws: xr.Dataset) -> NormalCurves:
    return NormalCurves(*(tree.as_rows(draws[role]) for role in ROLES))


def _own(draws: xr.Dataset, prefix: str, name: str) -> xr.Dataset:
    """Return the variables of one block, without their prefix."""
    if not all(prefix + role in draws for role in ROLES):
        names = [str(v).removesuffix("sigmas")[:-1] for v in draws if str(v).endswith("sigmas")]
        raise ValueError(f"name is {name!r}, but the mixtures among the draws are {names}.")
    roles = ("k", "concentration", "rate", "masses", "sticks", *ROLES)
    own = draws[[prefix + role for role in roles if prefix + role in draws]]
    return own.rename(
        {key: str(key).removeprefix(prefix) for key in own.variables if key not in tree.SAMPLE_DIMS}
    )


def _rows(observed: Any, data: xr.Dataset) -> Observations | None:
    if isinstance(observed, str):
        if observed not in data:
            raise ValueError(f"observed is {observed!r}, but observed_data holds {list(data)}.")
        observed = data[observed].values
    rows = None if observed is None else observations.checked(observed, WHOLE_LINE, NO_ATOMS)
    return rows if rows is not None and rows.weight.sum() > 0 else None


def _memberships(curves: NormalCurves, rows: Observations) -> np.ndarray:
    """Return each row's chance of each component, with the draws side by side."""
    weight, mean, sigma = (
        v[curves.used][:, None] for v in (curves.weight, curves.mean, curves.sigma)
    )
    log_p = np.full((rows.lower.size, *curves.used.shape), -np.inf)
    untruncated = Observations(*np.broadcast_arrays(*Observations(rows.lower, rows.upper)))
    log_p[:, curves.used] = log_likelihood(NormalCurves(weight, mean, sigma), untruncated, NO_ATOMS)
    return np.asarray(np.exp(log_p - log_sum(log_p, axis=2)[..., None])[:, curves.used])
