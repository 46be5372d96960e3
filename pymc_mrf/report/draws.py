"""Properties of each drawn distribution, as arrays that ArviZ can summarise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains import curves_summaries as summaries
from pymc_mrf.domains.curves import Distributions, quietly
from pymc_mrf.domains.inputs import as_vector, refuse
from pymc_mrf.report.predictive import PROMINENCE, as_points, as_probabilities, gini_of
from pymc_mrf.report.tree import SAMPLE_DIMS

MAX_ENTRIES = 1_000_000_000


class Draws:
    """Every method returns a `DataArray` over `chain` and `draw`.

    A scalar argument adds no dimension, a vector adds one, and a `DataArray` adds its own.
    """

    def __init__(self, curves: Distributions, chain: np.ndarray, draw: np.ndarray) -> None:
        self._curves = curves
        self._coords = {"chain": chain, "draw": draw}
        self._shape = (chain.size, draw.size)

    def pdf(self, x: ArrayLike) -> xr.DataArray:
        """Return the density at `x`."""
        return self._at("pdf", lambda v: np.exp(self._curves.logpdf(v)), _axis(x, "x"))

    def logpdf(self, x: ArrayLike) -> xr.DataArray:
        """Return the log density at `x`."""
        return self._at("logpdf", self._curves.logpdf, _axis(x, "x"))

    def cdf(self, x: ArrayLike) -> xr.DataArray:
        """Return the probability of a value at most `x`."""
        return self._at("cdf", lambda v: self._between(np.full_like(v, -np.inf), v), _axis(x, "x"))

    def sf(self, x: ArrayLike) -> xr.DataArray:
        """Return the probability of a value above `x`."""
        return self._at("sf", lambda v: self._between(v, np.full_like(v, np.inf)), _axis(x, "x"))

    def ppf(self, q: ArrayLike) -> xr.DataArray:
        """Return the quantiles at probabilities `q`."""
        as_probabilities(q, "q")
        curve = np.arange(self._curves.size)
        return self._at(
            "ppf", lambda p: self._curves.quantile(p[:, None], 1 - p[:, None], curve), _axis(q, "q")
        )

    def probability(self, lower: Any = None, upper: Any = None) -> xr.DataArray:
        """Return the probability of `(lower, upper]`. `None` leaves an end open."""
        lower, upper = (-np.inf if lower is None else lower), (np.inf if upper is None else upper)
        first, last = _pair("interval", lower=lower, upper=upper)
        refuse(first.values > last.values, first.values, "lower", "above upper")
        return self._at("probability", self._between, first, last)

    def log_contrast(self, x: ArrayLike, reference: ArrayLike) -> xr.DataArray:
        """Return `log(pdf(x) / pdf(reference))`."""

        @quietly
        def contrast(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.asarray(self._curves.logpdf(a) - self._curves.logpdf(b))

        return self._at("log_contrast", contrast, *_pair("contrast", x=x, reference=reference))

    def mean(self) -> xr.DataArray:
        """Return the distribution's mean."""
        return self._labelled("mean", summaries.mean(self._curves))

    def var(self) -> xr.DataArray:
        """Return the distribution's variance."""
        return self._labelled("var", summaries.variance(self._curves))

    def std(self) -> xr.DataArray:
        """Return the distribution's standard deviation."""
        return self._labelled("std", np.sqrt(summaries.variance(self._curves)))

    def median(self) -> xr.DataArray:
        """Return the distribution's median."""
        return self.ppf(0.5).drop_vars("q").rename("median")

    def gini(self) -> xr.DataArray:
        """Return the Gini coefficient: half the mean absolute difference, over the mean."""
        return self._labelled("gini", gini_of(self._curves))

    def n_modes(self, prominence: float = PROMINENCE) -> xr.DataArray:
        """Return the number of prominent peaks, by the rule of `DensityFit.modes`."""
        return self.modes(prominence).count("mode").rename("n_modes")

    def modes(self, prominence: float = PROMINENCE) -> xr.DataArray:
        """Return the places of the prominent peaks along `mode`, left to right, then NaN."""
        share = float(as_probabilities(prominence, "prominence"))
        x, density = summaries.outline(self._curves)
        found = [summaries.prominent_modes(x, column, share) for column in density.T]
        places = np.full((len(found), max(map(len, found))), np.nan)
        for row, modes in zip(places, found, strict=True):
            row[: modes.size] = modes
        index = np.arange(places.shape[1])
        return self._labelled("modes", places, xr.DataArray(index, {"mode": index}))

    def _between(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(self._curves.log_probability(lower, upper)))

    def _at(self, name: str, function: Callable[..., Any], *points: xr.DataArray) -> xr.DataArray:
        size = self._curves.size
        if points[0].size * size > MAX_ENTRIES:
            raise ValueError(
                f"{points[0].size:,} points for each of {size:,} draws are over {MAX_ENTRIES:,} "
                "values. Ask for fewer points, or use fit.band or the predictive distribution."
            )
        vectors = (point.values.ravel() for point in points)
        values = self._curves.blockwise(function, *vectors, row=(size,))
        return self._labelled(name, values.T, points[0])

    def _labelled(self, name: str, values: np.ndarray, like: Any = None) -> xr.DataArray:
        like = xr.DataArray() if like is None else like
        return xr.DataArray(
            values.reshape(self._shape + like.shape),
            {**self._coords, **like.coords},
            (*SAMPLE_DIMS, *like.dims),
            name=name,
        )


def _axis(given: Any, name: str) -> xr.DataArray:
    """Return points with their labels: their own, or else their values."""
    values = as_points(given, name)
    if isinstance(given, xr.DataArray):
        return given.copy(data=values)
    values = as_vector(values, name) if values.ndim else values
    dims = (name,) * values.ndim
    return xr.DataArray(values, {name: (dims, values)}, dims)


def _pair(dim: str, **given: Any) -> tuple[xr.DataArray, xr.DataArray]:
    """Return two sets of points, matched along `dim` and labelled with both."""
    axes = {name: _axis(value, name) for name, value in given.items()}
    plain = [axes[name].size for name in axes if axes[name].dims == (name,)]
    if len(set(plain)) > 1:
        raise ValueError(f"{' and '.join(given)} must have one length, or be scalars; got {plain}.")
    for name, axis in axes.items():
        if axis.dims == (name,):
            axes[name] = xr.DataArray(axis.values, dims=dim)
    first, second = xr.broadcast(*xr.align(*axes.values(), join="exact"))
    labels = {n: v.variable for n, v in zip(given, (first, second), strict=True)}
    return first.assign_coords(labels), second
