"""The result of fitting a density."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains.curves import Curves
from pymc_mrf.domains.inputs import as_sample
from pymc_mrf.domains.partition import Partition, require_partition
from pymc_mrf.report import observations, overview, tree
from pymc_mrf.report.distribution import REPLACED_GROUPS, DistributionFit, draw_groups
from pymc_mrf.report.loo import Scoring
from pymc_mrf.report.replicates import predictive_groups


class DensityFit(DistributionFit):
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

    _own_group = "density"

    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        tree.require_tree(idata)
        self.idata, self.model = idata, model
        self._description = tree.Description.read(idata)
        self.cells, _, self.smooth, self.atoms, self.label, self.notes, _ = self._description
        self.group = draw_groups(idata.children)[0]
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
        first, *others = draw_groups(groups)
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
        groups |= predictive_groups(description.label, description.curves, draws, rows)
        return cls(xr.DataTree.from_dict({"/": xr.Dataset(attrs=idata.attrs), **groups}), model)

    @cached_property
    def curves(self) -> Curves:  # type: ignore[override]
        return self._description.curves(self._sample)

    def _scoring(self) -> Scoring:
        own, cells = self._description, self.cells
        flat = own._replace(smooth=False).curves(self._sample) if self.smooth else self.curves
        tails = cells.tails if own.cell_counts else None
        return Scoring(self.curves, flat, self.atoms, None if self.smooth else cells, tails)

    def _facts(self) -> dict[str, str]:
        return overview.density_facts(self, self.cells)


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
