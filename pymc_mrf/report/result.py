"""The result of fitting a density."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains.curves import Curves
from pymc_mrf.domains.inputs import as_sample, as_vector
from pymc_mrf.domains.partition import Partition, require_partition
from pymc_mrf.report import bands, observations, overview, tree
from pymc_mrf.report.base import Result
from pymc_mrf.report.draws import Draws
from pymc_mrf.report.loo import loo
from pymc_mrf.report.plots import plot_densities
from pymc_mrf.report.predictive import Predictive, as_points, as_probabilities
from pymc_mrf.report.replicates import predictive_groups

DRAW_GROUPS = ("posterior", "prior")
# These describe the model's own observed variables, which may be sums over the observations.
REPLACED_GROUPS = (
    "observed_data",
    "posterior_predictive",
    "prior_predictive",
    "log_likelihood",
    "observations",
)
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class DensityFit(Predictive, Result):
    """A distribution of densities. Its own `pdf`, `cdf`, `rvs` and so on are the predictive's.

    `fit_density` and `load` return one, and `from_idata` makes one for a model of your own.
    `DensityFit(fit.idata)` rebuilds it from its tree, which may be thinned first.

    Attributes
    ----------
    draws : Draws
        The density, quantiles, mean and more, in each draw.
    idata : DataTree
        Everything that the fit knows.
    model : pymc.Model or None
        None after loading or unpickling.
    cells : Partition
    atoms : ndarray
        The places of point masses.
    observed : Observations or None
    label : str
    notes : tuple of str
        What a reader of the results should know.
    group : {"posterior", "prior"}
        Where the draws come from.
    """

    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        tree.require_tree(idata)
        self.idata, self.model = idata, model
        self._description = tree.Description.read(idata)
        self.cells, _, self.smooth, self.atoms, self.label, self.notes, _ = self._description
        self.group = _draw_groups(idata.children)[0]
        self.observed = tree.read_observations(idata)
        self._sample = idata[self.group].to_dataset()
        self._description.check(self._sample)

    @classmethod
    def from_idata(
        cls,
        idata: xr.DataTree,
        cells: Partition,
        *,
        var_name: str = "nu",
        coords: Mapping[str, Any] | None = None,
        observed: Any = None,
        counts: ArrayLike | None = None,
        brackets: ArrayLike | Partition | None = None,
        smooth: bool = False,
        atoms: ArrayLike = (),
        label: str = "x",
        notes: Iterable[str] = (),
        model: Any = None,
    ) -> "DensityFit":
        """Return the fit for the draws of a field on `cells`. `idata` is left as it is.

        Parameters
        ----------
        var_name : str
            The field, in the `posterior` group or else in `prior`.
        coords : mapping, optional
            Selects one field from a batch, as in `{"county": "Kern"}`.
        observed : array_like, Observations or str, optional
            The data, for plots and `loo`: raw values, rows, or a name in `observed_data`. By
            default the only array there, if it holds cell counts, values or intervals.
        counts, brackets : array_like, optional
            The data as counts in the cells, or in brackets with these edges.
        smooth : bool
            Join the log density linearly between the cells' midpoints, instead of keeping it flat.
        atoms : array_like
            Places of point masses, whose probabilities are the variable `atom_probability`.
        label : str
            The name of the quantity.
        notes : sequence of str
            Sentences to show with the result.
        """
        require_partition(cells)
        groups = tree.select_groups(idata, coords or {})
        places = as_sample(atoms, "atoms")
        rows, cell_counts, remarks = _data(groups, cells, observed, counts, brackets)
        notes = (notes,) if isinstance(notes, str) else tuple(map(str, notes))
        description = tree.Description(
            cells, var_name, bool(smooth), places, str(label), notes + remarks, cell_counts
        )
        first, *others = _draw_groups(groups)
        draws = {g: groups[g] for g in [first, *(g for g in others if var_name in groups[g])]}
        for sample in draws.values():
            description.check(sample)
        groups = {name: group for name, group in groups.items() if name not in REPLACED_GROUPS}
        groups["density"] = description.to_dataset()
        rows = None if rows is None else observations.checked(rows, cells, places)
        if rows is not None and rows.weight.sum() > 0:
            groups["observations"] = tree.observations_to_dataset(rows)
        else:
            rows = None
        groups |= predictive_groups(description, draws, rows)
        return cls(xr.DataTree.from_dict({"/": xr.Dataset(attrs=idata.attrs), **groups}), model)

    @cached_property
    def curves(self) -> Curves:  # type: ignore[override]
        return self._description.curves(self._sample)

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.curves, self._sample["chain"].values, self._sample["draw"].values)

    @cached_property
    def prior(self) -> "DensityFit":
        """The same summaries for the draws in the `prior` group."""
        if "prior" not in self.idata.children:
            raise ValueError(
                "This fit has no prior draws. Add them to its idata, as in "
                'fit.idata["prior"] = pm.sample_prior_predictive(model=fit.model)["prior"].'
            )
        kept = {name: self.idata[name].to_dataset() for name in ("prior", "density")}
        return DensityFit(xr.DataTree.from_dict(kept), self.model)

    def band(
        self,
        grid: ArrayLike,
        *,
        ci_prob: float | None = None,
        simultaneous: bool = False,
        kind: str = "pdf",
    ) -> xr.Dataset:
        """Return the `mean` curve on `grid`, with `lower` and `upper` credible limits.

        The limits hold the curve with probability `ci_prob` (by default ArviZ's) at each point,
        or at all the points at once if `simultaneous`. `kind` is `"pdf"` or `"cdf"`.
        """
        x = as_vector(as_points(grid, "grid"), "grid")
        return bands.band(self.curves, x, kind, bands.resolve_ci_prob(ci_prob), simultaneous)

    def summary(self, quantiles: ArrayLike = QUANTILES, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table for the mean, sd, quantiles, point masses and scalar parameters.

        `options`, such as `ci_prob` and `round_to`, go to `arviz.summary`.
        """
        from arviz_stats import summary

        levels = as_probabilities(quantiles, "quantiles").ravel()
        rows = {"mean": self.draws.mean(), "sd": self.draws.std()}
        for level in levels:
            rows[f"{100 * level:g}%"] = self.draws.ppf(level).drop_vars("q")
        for place in self.atoms:
            chance = np.exp(self.curves.log_probability(place[None], place[None], "both"))
            rows[f"P({place:.15g})"] = rows["mean"].copy(data=chance.reshape(rows["mean"].shape))
        for name, variable in self._sample.items():
            if variable.ndim == 2 and name != tree.ATOM_VARIABLE:
                rows[f"{name} (parameter)" if name in rows else str(name)] = variable
        if self.group == "prior":
            options.setdefault("kind", "stats")
        # A quantile that lies on a point mass in every draw has no variance to diagnose.
        with np.errstate(invalid="ignore", divide="ignore"):
            return summary(xr.Dataset(rows), **options)

    def loo(self, pointwise: bool | None = None) -> Any:
        """Return the leave-one-out log score, for `arviz.compare`.

        There is a term for each observation, with weights read as frequencies. A bounded interval
        scores its probability per unit length, so fits on different cells can be compared. The
        terms, which `compare` needs, are kept for up to ten million observations, or as
        `pointwise` says.
        """
        if self.group != "posterior":
            raise ValueError("loo needs posterior draws, but this fit has only the prior's.")
        if self.observed is None:
            raise ValueError(
                "loo needs the data. Give them to DensityFit.from_idata as observed= or counts=."
            )
        return loo(self._sample, self.observed, self._description, pointwise)

    def plot(self, kind: str = "pdf", *, prior: "bool | DensityFit" = False, **options: Any) -> Any:
        """Plot the density or the `"cdf"` with its band over the data; return a `PlotCollection`.

        `prior` adds the prior: True for the draws in `idata`, or a fit to the prior alone. The
        `options` are those of `plot_densities`: `ci_prob`, `simultaneous`, `num_samples`, `xlim`,
        `backend` and `visuals`.
        """
        fits = {self.group: self}
        if prior is not False:
            other = self.prior if prior is True else prior
            fits = {"posterior": self, "prior": other}
            options["visuals"] = {"observed_dist": True, **(options.get("visuals") or {})}
        return plot_densities(fits, kind, **options)

    def _title(self) -> str:
        return f"{self.group.capitalize()} density of {self.label}"

    def _facts(self) -> dict[str, str]:
        return overview.density_facts(self)


def _draw_groups(groups: Mapping[str, Any]) -> list[str]:
    if not (found := [name for name in DRAW_GROUPS if name in groups]):
        raise ValueError(f"idata needs a posterior or prior group, but has only {list(groups)}.")
    return found


def _data(
    groups: dict[str, xr.Dataset], cells: Partition, observed: Any, counts: Any, brackets: Any
) -> tuple[Any, bool, tuple[str, ...]]:
    """Return the data, whether they are cell counts, and a note if their meaning was inferred."""
    if counts is not None and observed is not None:
        raise ValueError("Give the data as observed= or as counts=, not both.")
    if counts is not None:
        rows = observations.from_counts(counts, cells if brackets is None else brackets)
        return rows, brackets is None, ()
    if brackets is not None:
        raise ValueError("brackets needs counts=, with one count for each bracket.")
    if observed is not None and not isinstance(observed, str):
        return observed, False, ()
    if observed is None and "density" in groups:
        own = xr.DataTree.from_dict(groups)
        return tree.read_observations(own), tree.Description.read(own).cell_counts, ()
    found = tree.find_observations(groups.get("observed_data", xr.Dataset()), cells, observed)
    if found is None:
        return None, False, ()
    name, rows, kind = found
    note = (
        f"Plots and loo read {name!r} as {kind}, with no weights, exposure or truncation. "
        "If that is wrong, pass observed=."
    )
    return rows, kind == "cell counts", (note,)
