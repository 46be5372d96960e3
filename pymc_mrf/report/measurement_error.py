"""The result of a logistic regression with measurement error."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit

from pymc_mrf.domains.inputs import as_finite, as_sample
from pymc_mrf.report.bands import resolve_ci_prob
from pymc_mrf.report.base import Fit
from pymc_mrf.report.mixture import MixtureFit
from pymc_mrf.report.sheet import Sheet

SHOWN = ("intercept", "slope", "covariate_slope", "error_intercept", "error_slope", "error_sigma")
GROUPS_OF_OUTCOMES = 5


class MeasurementErrorFit(Fit):
    """A regression on a true covariate, with that covariate's distribution and error model.

    The posterior holds `intercept`, `slope`, `covariate_slope`, `error_intercept`, `error_slope`
    and `error_sigma`, as far as the model has them, and the mixture's `k`.
    """

    @classmethod
    def of(
        cls,
        idata: xr.DataTree,
        model: Any,
        data: Mapping[str, np.ndarray],
        is_log: bool,
        label: str,
        notes: Iterable[str],
    ) -> Self:
        """`data` has each subject's `y`, `covariates`, and `true` on the prior's scale."""
        arrays = {name: ("subject", data[name]) for name in ("y", "true")}
        means = {"covariate_means": ("covariate", data["covariates"].mean(axis=0))}
        arrays |= means if data["covariates"].size else {}
        return cls._assemble(idata, model, arrays, {"is_log": is_log, "label": label}, notes)

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    @cached_property
    def covariate(self) -> MixtureFit:
        """The distribution of the true covariate, or of its log under a lognormal error."""
        true, label = self._stored["true"].values, self._settings["label"]
        label = f"log {label}" if self._settings["is_log"] else label
        own = {name: self.idata[name].to_dataset() for name in ("posterior", "sample_stats")}
        seen = true[np.isfinite(true)]
        return MixtureFit.from_idata(xr.DataTree.from_dict(own), observed=seen, label=label)

    @property
    def true(self) -> xr.DataArray:
        """Draws of each subject's true covariate, along `subject` in the order given."""
        posterior, known = self._posterior, self._stored["true"].values
        values = np.tile(known, (*posterior["slope"].shape, 1))
        if "latent" in posterior:
            values[..., posterior["unseen"].values] = posterior["latent"].values
        elif np.isnan(known).any():
            raise ValueError("The true values were too many to keep. Fit with fewer draws.")
        dims = (*posterior["slope"].dims, "subject")
        return xr.DataArray(self._to_x(values), posterior["slope"].coords, dims, "true")

    def risk(self, x: ArrayLike, covariates: Any = None) -> xr.DataArray:
        """Return draws of P(y = 1) at true values `x`.

        `covariates` maps the names of known covariates to one value each. Any left out is at its
        mean.
        """
        posterior, points = self._posterior, as_sample(x)
        names = list(posterior["covariate"].values) if "covariate_slope" in posterior else []
        given = {} if covariates is None else dict(covariates)
        if unknown := [name for name in given if name not in names]:
            raise ValueError(
                f"covariates names {unknown}, but the fit has {list(map(str, names))}."
            )
        predictor = posterior["intercept"] + posterior["slope"] * xr.DataArray(
            points, {"x": points}
        )
        for i, name in enumerate(names):
            value = as_finite(given.get(name, self._stored["covariate_means"][i]), "covariates")
            if value.ndim:
                raise ValueError(f"covariates needs one value of {name}; got shape {value.shape}.")
            predictor += value * posterior["covariate_slope"].isel(covariate=i, drop=True)
        return predictor.copy(data=expit(predictor.values)).rename("risk")

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table for the coefficients, the error model and k."""
        from arviz_stats import summary

        posterior = self._posterior
        names = [name for name in SHOWN if name in posterior] + ["k"] * self._is_mixture
        return summary(posterior[names], **options)

    def plot(self, kind: str = "risk", *, ci_prob: float | None = None, **options: Any) -> Any:
        """Plot the `"risk"` against the true covariate, or that `"covariate"`'s density.

        Both show the validation group. `options` go to `MixtureFit.plot`.
        """
        if kind == "covariate":
            return self.covariate.plot(ci_prob=ci_prob, **options)
        if kind != "risk":
            raise ValueError(f'kind must be "risk" or "covariate"; got {kind!r}.')
        if options:
            raise ValueError(f'The plot "risk" takes no option but ci_prob; got {list(options)}.')
        prob, sheet = resolve_ci_prob(ci_prob), Sheet(7.5, 4.2)
        first, last = self.covariate.ppf([0.01, 0.99])
        x = self._to_x(np.linspace(first, last, 100))
        risk = self.risk(x).values.reshape(-1, x.size)
        band = np.quantile(risk, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        sheet.axes.fill_between(x, *band, alpha=0.3, linewidth=0)
        sheet.axes.plot(x, risk.mean(axis=0), linewidth=1.8)
        self._draw_validation(sheet.axes)
        sheet.axes.set_ylim(bottom=0)
        sheet.axes.spines[["top", "right"]].set_visible(False)
        sheet.name_axes(self._settings["label"], f"Risk, {100 * prob:g}% band")
        return sheet.collection

    def _draw_validation(self, axes: Any) -> None:
        x, y = self._to_x(self._stored["true"].values), self._stored["y"].values
        order = np.argsort(x)[: np.isfinite(x).sum()]
        if order.size >= GROUPS_OF_OUTCOMES:
            groups = np.array_split(order, GROUPS_OF_OUTCOMES)
            points = np.array([(x[group].mean(), y[group].mean()) for group in groups])
            axes.plot(
                *points.T, "o", color="0.3", label="Fifths of the validation group", clip_on=False
            )
            axes.legend(frameon=False)

    def _to_x(self, t: np.ndarray) -> np.ndarray:
        return np.exp(t) if self._settings["is_log"] else t

    @property
    def _is_mixture(self) -> bool:
        return self._posterior.sizes["component"] > 1

    def _title(self) -> str:
        return f"Logistic regression on {self._settings['label']}, measured with error"

    def _facts(self) -> dict[str, str]:
        posterior, true = self._posterior, self._stored["true"].values
        facts = {
            "data": f"n = {true.size:,}, of which {np.isfinite(true).sum():,} validated",
            "error": "lognormal" if self._settings["is_log"] else "normal",
            "prior": "normal mixture" if self._is_mixture else "normal",
            "draws": " x ".join(map(str, posterior["slope"].shape)),
        }
        for name in SHOWN:
            if name in posterior and (draws := posterior[name]).ndim == 2:
                facts[name] = f"{float(draws.mean()):.3g} (sd {float(draws.std()):.2g})"
        return facts
