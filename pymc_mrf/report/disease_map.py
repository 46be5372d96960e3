"""The result of fitting a disease map."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from pymc_mrf.domains.count_ranges import log_chance
from pymc_mrf.domains.inputs import as_finite
from pymc_mrf.domains.outlines import Outlines
from pymc_mrf.report import map_plots
from pymc_mrf.report.bands import resolve_ci_prob
from pymc_mrf.report.base import Fit
from pymc_mrf.report.counts import shares_of_k
from pymc_mrf.report.stored_labels import describe_index, restore_index

SMOOTH_RATIO = 1.25
KINDS = ("relative_risk", "exceedance", "boundaries")


class DiseaseMapFit(Fit):
    """Relative risks of regions, under any of the models of `fit_disease_map`.

    `idata.posterior` has `relative_risk` and the model's parameters, with the regions in the
    graph's order. Tables follow the index and the order of the caller's counts.
    """

    @classmethod
    def _of(
        cls,
        idata: xr.DataTree,
        model: Any,
        kind: str,
        data: Any,
        outlines: Outlines | None,
        notes: Iterable[str],
    ) -> Self:
        arrays = {
            "ranges": (("region", "end"), data.ranges),
            "expected": ("region", data.expected),
            "scored": ("region", data.informative.astype(np.int8)),
            "covariates": (("region", "covariate"), data.covariates),
            "rows": ("row", data.rows),
            "edges": (("edge", "end"), data.graph.edges),
        }
        settings = {"model": kind, "labels": describe_index(data.labels)}
        arrays |= {} if outlines is None else outlines.arrays()
        return cls._assemble(idata, model, arrays, settings, notes)

    @cached_property
    def labels(self) -> pd.Index:
        """The regions, in the graph's order."""
        return restore_index(self._settings["labels"])

    def table(self, threshold: float = 1, *, ci_prob: float | None = None) -> pd.DataFrame:
        """Return each region's data and relative risk.

        The columns are `observed` (NaN unless exact), `expected`, the posterior mean
        `relative_risk`, its `sd` and `median`, its equal-tailed limits `lower` and `upper` (by
        default at ArviZ's probability), and `exceedance`, the chance that it is above `threshold`.
        """
        risk, tail = self._draws("relative_risk"), (1 - resolve_ci_prob(ci_prob)) / 2
        least, most = self._stored["ranges"].values.T
        lower, median, upper = np.quantile(risk, [tail, 0.5, 1 - tail], axis=0)
        columns = {
            "observed": np.where(least == most, least, np.nan),
            "expected": self._stored["expected"].values,
            "relative_risk": risk.mean(axis=0),
            "sd": risk.std(axis=0),
            "median": median,
            "lower": lower,
            "upper": upper,
            "exceedance": self._exceedance(threshold),
        }
        return pd.DataFrame(columns, self.labels).iloc[self._stored["rows"].values]

    def exceedance(self, threshold: float = 1) -> pd.Series:
        """Return the probability that each region's relative risk is above `threshold`."""
        chance = pd.Series(self._exceedance(threshold), self.labels, name="exceedance")
        return chance.iloc[self._stored["rows"].values]

    def boundaries(self, ratio: float | None = None) -> pd.DataFrame:
        """Return the `probability` that the neighbours `first` and `second` differ in risk.

        They differ if, apart from the covariates, one risk is more than `ratio` times the other.
        By default that is 1 in a model with groups of equal risk, and 1.25 in a smooth one, where
        no two risks are equal.
        """
        first, second = self._stored["edges"].values.T
        ends = {"first": self.labels[first], "second": self.labels[second]}
        return pd.DataFrame(ends | {"probability": self._differing(self._ratio(ratio))})

    def k_probabilities(self, *, occupied: bool = False) -> pd.Series:
        """Return the posterior of the number of risk levels, or of those that some region has."""
        if "k" not in self.idata["posterior"]:
            raise ValueError(f'The model {self._settings["model"]!r} has no k. Fit model="potts".')
        return shares_of_k(self._draws("occupied" if occupied else "k"))

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table for the slopes and scalar parameters. `options` go to it."""
        from arviz_stats import summary

        # A number of groups that never changes has no variance to diagnose.
        with np.errstate(invalid="ignore", divide="ignore"):
            return summary(self._parameters(), **options)

    def loo(self) -> Any:
        """Return the leave-one-region-out log score, for `arviz.compare`.

        Every model scores the same regions: those with a count, or a range, and expected cases.
        """
        from arviz_stats import loo

        scored = self._stored["scored"].values > 0
        if not scored.any():
            raise ValueError("loo needs a region with a count and expected cases; there is none.")
        result = loo(self.idata, var_name="counts", pointwise=True, reff=1.0)
        # The stored terms may have each region's effect integrated out, which p must still count.
        means = (self._stored["expected"].values * self._draws("relative_risk"))[:, scored]
        terms = log_chance(self._stored["ranges"].values[scored], means)
        result.p = float(logsumexp(terms, axis=0, b=1 / len(terms)).sum() - result.elpd)
        return result

    def plot(
        self,
        polygons: Any = None,
        kind: str = "relative_risk",
        *,
        threshold: float = 1,
        ratio: float | None = None,
        ci_prob: float | None = None,
        **style: Any,
    ) -> Any:
        """Draw a map with Matplotlib, and return ArviZ's `PlotCollection`.

        Parameters
        ----------
        polygons : optional
            Anything with `__geo_interface__`, GeoJSON, or a list of shapes. By default, those that
            the graph was made from. With none, the regions are ranked in a chart.
        kind : {"relative_risk", "exceedance", "boundaries"}
            The posterior mean, the probability of a risk above `threshold`, or the mean with the
            probability that neighbours differ by `ratio` drawn on their borders.
        ci_prob : float, optional
            The probability of the intervals in the chart of relative risks.
        **style
            Keywords for the regions' Matplotlib collection, such as `cmap` and `norm`.
        """
        if isinstance(polygons, str) and polygons in KINDS:
            polygons, kind = None, polygons
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {KINDS}; got {kind!r}.")
        outlines = self._outlines(polygons)
        if kind == "exceedance":
            chance, name = self._exceedance(threshold), f"P(relative risk > {threshold:g})"
            if outlines is None:
                return map_plots.ranked(chance, None, self.labels, name, style)
            return map_plots.chances(outlines, chance, name, style)
        risk = self._draws("relative_risk").mean(axis=0)
        if kind == "boundaries":
            if outlines is None:
                raise ValueError("Boundaries are drawn on a map: pass polygons.")
            ratio, edges = self._ratio(ratio), self._stored["edges"].values
            return map_plots.boundaries(outlines, risk, edges, self._differing(ratio), ratio, style)
        if outlines is not None:
            return map_plots.risks(outlines, risk, style)
        table, prob = self.table(ci_prob=ci_prob), resolve_ci_prob(ci_prob)
        limits, name = (
            table[["lower", "upper"]].to_numpy(),
            f"Relative risk, {100 * prob:g}% interval",
        )
        return map_plots.ranked(table["relative_risk"].to_numpy(), limits, table.index, name, style)

    def _outlines(self, polygons: Any) -> Outlines | None:
        if polygons is not None:
            return Outlines.read(polygons, self.labels)
        return Outlines.from_arrays(self._stored) if "vertices" in self._stored else None

    def _draws(self, name: str) -> np.ndarray:
        values = self.idata["posterior"].to_dataset()[name].values
        return np.asarray(values.reshape(-1, values.shape[-1]))

    def _parameters(self) -> xr.Dataset:
        posterior = self.idata["posterior"].to_dataset().drop_vars("level", errors="ignore")
        names = [name for name, draws in posterior.items() if draws.ndim == 2 or name == "slope"]
        return posterior[sorted(names, key=lambda name: (name != "intercept", name != "slope"))]

    def _exceedance(self, threshold: float) -> np.ndarray:
        return np.asarray(
            np.mean(self._draws("relative_risk") > _number(threshold, "threshold", 0), axis=0)
        )

    def _ratio(self, ratio: float | None) -> float:
        if ratio is None:
            return 1.0 if "allocation" in self.idata["posterior"] else SMOOTH_RATIO
        return _number(ratio, "ratio", 1)

    def _differing(self, ratio: float) -> np.ndarray:
        if ratio == 1 and "allocation" in self.idata["posterior"]:
            residual = self._draws("allocation").astype(float)
        else:
            residual = np.log(self._draws("relative_risk"))
            if self._stored.sizes["covariate"]:
                residual -= self._draws("slope") @ self._stored["covariates"].values.T
        regions, edges = np.ascontiguousarray(residual.T), self._stored["edges"].values
        return np.array([np.mean(abs(regions[i] - regions[j]) > np.log(ratio)) for i, j in edges])

    def _title(self) -> str:
        return f"Disease map ({self._settings['model']})"

    def _facts(self) -> dict[str, str]:
        sizes, risk = self.idata["posterior"].sizes, self._draws("relative_risk").mean(axis=0)
        least, most = self._stored["ranges"].values.T
        missing = (least == 0) & np.isinf(most)
        unknown = {"missing": missing.sum(), "suppressed": np.sum((least < most) & ~missing)}
        remarks = [f", {count} {name}" for name, count in unknown.items() if count]
        low, high = self.labels[[risk.argmin(), risk.argmax()]]
        facts = {
            "regions": f"{risk.size}, with {self._stored.sizes['edge']} pairs of neighbours",
            "counts": f"{least[least == most].sum():,.0f} cases{''.join(remarks)}",
            "draws": f"{sizes['chain']} x {sizes['draw']}",
            "risks": f"{risk.min():.3g} in {low} to {risk.max():.3g} in {high}",
        }
        for name, draws in self._parameters().items():
            named = {str(name): draws}
            if name == "slope":
                named = {f"slope[{c}]": draws.sel(covariate=c) for c in draws["covariate"].values}
            facts |= {
                key: f"{v.values.mean():.3g} (sd {v.values.std():.2g})" for key, v in named.items()
            }
        return facts


def _number(given: Any, name: str, least: float) -> float:
    value = as_finite(given, name)
    if value.ndim or value < least:
        raise ValueError(f"{name} must be one number, at least {least}; got {given!r}.")
    return float(value)
