"""What every result that holds draws of one distribution can answer."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains.inputs import as_vector
from pymc_mrf.report import bands, tree
from pymc_mrf.report.base import Result
from pymc_mrf.report.draws import Draws
from pymc_mrf.report.loo import Scoring, loo
from pymc_mrf.report.observations import Observations
from pymc_mrf.report.plots import plot_densities
from pymc_mrf.report.predictive import Predictive, as_points, as_probabilities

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


class DistributionFit(Predictive, Result):
    """A subclass sets these attributes, and gives `curves` a distribution for each draw."""

    atoms: np.ndarray
    smooth: bool
    label: str
    observed: Observations | None
    group: str
    _sample: xr.Dataset
    _own_group: ClassVar[str]
    """The group of the tree that describes the result."""

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.curves, self._sample["chain"].values, self._sample["draw"].values)

    @cached_property
    def prior(self) -> Self:
        """The same summaries for the draws in the `prior` group."""
        if "prior" not in self.idata.children:
            raise ValueError(
                "This fit has no prior draws. Fit again with prior_only=True, or add some, as in "
                'fit.idata["prior"] = pm.sample_prior_predictive(model=fit.model)["prior"].'
            )
        kept = {name: self.idata[name].to_dataset() for name in ("prior", self._own_group)}
        return type(self)(xr.DataTree.from_dict(kept), self.model)  # type: ignore[call-arg]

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
        rows, places = {"mean": self.draws.mean(), "sd": self.draws.std()}, self.draws.ppf(levels)
        for i, level in enumerate(levels):
            rows[f"{100 * level:g}%"] = places.isel(q=i, drop=True)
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
                f"loo needs the data. Give them to {type(self).__name__}.from_idata as observed=."
            )
        return loo(self._scoring(), self.observed, pointwise)

    def plot(
        self, kind: str = "pdf", *, prior: "bool | DistributionFit" = False, **options: Any
    ) -> Any:
        """Plot the density or the `"cdf"` with its band over the data; return a `PlotCollection`.

        `prior` adds the prior: True for the draws in `idata`, or a fit to the prior alone. The
        `options` are those of `plot_densities`: `ci_prob`, `simultaneous`, `num_samples`, `xlim`,
        `backend` and `visuals`.
        """
        fits: dict[str, DistributionFit] = {self.group: self}
        if prior is not False:
            other = self.prior if prior is True else prior
            fits = {"posterior": self, "prior": other}
            options["visuals"] = {"observed_dist": True, **(options.get("visuals") or {})}
        return plot_densities(fits, kind, **options)

    def _title(self) -> str:
        return f"{self.group.capitalize()} density of {self.label}"

    def _scoring(self) -> Scoring:
        return Scoring(self.curves, self.curves, self.atoms)


def draw_groups(groups: Mapping[str, Any]) -> list[str]:
    if not (found := [name for name in DRAW_GROUPS if name in groups]):
        raise ValueError(f"idata needs a posterior or prior group, but has only {list(groups)}.")
    return found
