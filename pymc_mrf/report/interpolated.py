"""What results on lattices and circles share: curves that are linear in the cells' masses."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import log_softmax

from pymc_mrf.domains import hats
from pymc_mrf.domains.inputs import refuse
from pymc_mrf.report.bands import resolve_ci_prob
from pymc_mrf.report.base import Fit
from pymc_mrf.report.loo import MIN_DRAWS, elpd_data
from pymc_mrf.report.predictive import as_points

BLOCK_ENTRIES = 4_000_000
MAX_ENTRIES = 1_000_000_000


def log_masses(posterior: xr.Dataset, offset: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the cells' log probabilities in each draw of a trend and a residual."""
    nu = posterior["trend"].values @ design.T + offset + posterior["residual"].values
    return np.asarray(log_softmax(nu, axis=-1))


def blocks(count: int, entries_each: int) -> Iterator[slice]:
    """Split `count` items into runs that take little memory."""
    step = max(BLOCK_ENTRIES // entries_each, 1)
    return (slice(start, start + step) for start in range(0, count, step))


class InterpolatedFit(Fit):
    """A subclass gives the cells' masses, and the place of points among the cells."""

    periodic: ClassVar[bool] = False
    _masses: np.ndarray
    """A row for each cell and a column for each draw."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis."""
        return tuple(self._settings["shape"])

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column."""
        return tuple(self._settings["names"])

    @property
    def observed(self) -> np.ndarray:
        """The data, with a row for each point."""
        return np.asarray(self._stored["points"].values)

    def band(self, x: ArrayLike, *, ci_prob: float | None = None) -> xr.Dataset:
        """Return the `mean` at each point, with pointwise `lower` and `upper` credible limits."""
        rows, prob = self._rows(x)[0], resolve_ci_prob(ci_prob)
        limits = np.empty((2, len(rows)))
        for block in blocks(len(rows), self._masses.shape[1]):
            limits[:, block] = np.quantile(
                self._values(rows[block]), [0.5 - prob / 2, 0.5 + prob / 2], axis=1
            )
        columns = {"mean": np.exp(self._log_mean(rows)), "lower": limits[0], "upper": limits[1]}
        dim, coords = self._coords(rows)
        return xr.Dataset({k: (dim, v) for k, v in columns.items()}, coords, {"ci_prob": prob})

    def _to_unit(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points' places in the unit square or interval, and the log Jacobian."""
        raise NotImplementedError

    def _rows(self, x: ArrayLike) -> tuple[np.ndarray, tuple[int, ...]]:
        """Return a row for each point, and the shape in which the points came."""
        points = as_points(x, "x")
        if len(self.shape) == 1:
            refuse(np.isinf(points), points, "x", "infinite")
            return points.reshape(-1, 1), points.shape
        if points.shape[-1:] != (2,):
            raise ValueError(
                f"The last axis of the points must hold (x, y); got shape {points.shape}. "
                "Write np.stack([x, y], axis=-1)."
            )
        return points.reshape(-1, 2), points.shape[:-1]

    def _basis(self, rows: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        t, log_jacobian = self._to_unit(rows)
        return hats.heights(t, self.shape, self.periodic), log_jacobian

    @cached_property
    def _mean_masses(self) -> np.ndarray:
        return np.maximum(self._masses.mean(axis=1), 1e-300)

    def _log_mean(self, x: ArrayLike, shaped: bool = False) -> Any:
        rows, shape = self._rows(x)
        basis, log_jacobian = self._basis(rows)
        values = np.log(basis @ self._mean_masses) + log_jacobian
        return values.reshape(shape)[()] if shaped else values

    def _values(self, rows: np.ndarray) -> np.ndarray:
        basis, log_jacobian = self._basis(rows)
        return np.asarray(basis @ self._masses * np.exp(log_jacobian)[:, None])

    def _coords(self, rows: np.ndarray) -> tuple[str, dict[str, Any]]:
        dim = "x" if rows.shape[1] == 1 else "point"
        return dim, {axis: (dim, values) for axis, values in zip("xy", rows.T, strict=False)}

    def _draws_at(self, x: ArrayLike, name: str) -> xr.DataArray:
        rows, shape = self._rows(x)
        if len(rows) * self._masses.shape[1] > MAX_ENTRIES:
            raise ValueError(f"{len(rows):,} points are too many to hold every draw of. Use band.")
        dim, coords = self._coords(rows)
        draws = self._labelled(self._values(rows).T, name, dim).assign_coords(coords)
        return draws if shape else draws.isel({dim: 0})

    def _labelled(self, values: np.ndarray, name: str, *dims: str) -> xr.DataArray:
        """Return values that have a row for each draw, over `chain` and `draw`."""
        like = self.idata["posterior"]["precision"]
        shaped = values.reshape(*like.shape, *values.shape[1:])
        return xr.DataArray(shaped, like.coords, (*like.dims, *dims), name)

    def _summary(self, rows: dict[str, xr.DataArray], options: dict[str, Any]) -> Any:
        from arviz_stats import summary

        return summary(
            xr.Dataset(rows | {"precision": self.idata["posterior"]["precision"]}), **options
        )

    def _sizes(self) -> dict[str, str]:
        sizes = self.idata["posterior"].sizes
        return {
            "data": f"n = {len(self.observed):,}",
            "cells": " x ".join(map(str, self.shape)),
            "draws": f"{sizes['chain']} x {sizes['draw']}",
        }


class ChartedFit(InterpolatedFit):
    """A density whose cells are equal on a chart."""

    _chart: Any

    @classmethod
    def _of(
        cls,
        idata: xr.DataTree,
        model: Any,
        chart: Any,
        shape: tuple[int, ...],
        prior: dict[str, Any],
        points: np.ndarray,
        cell: np.ndarray,
        names: list[str],
        notes: Iterable[str],
    ) -> Self:
        arrays = prior | {"points": (("point", "axis"), points), "point_cell": ("point", cell)}
        settings = {
            "chart": [np.asarray(part).tolist() for part in chart],
            "shape": shape,
            "names": names,
        }
        return cls._assemble(idata, model, arrays, settings, notes)

    def pdf(self, x: ArrayLike) -> Any:
        """Return the predictive density. In the plane, the last axis of `x` holds (x, y)."""
        return np.exp(self.logpdf(x))

    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log of `pdf`, which is finite throughout the support."""
        return self._log_mean(x, shaped=True)

    def rvs(self, size: int | tuple[int, ...] = (), random_state: Any = None) -> Any:
        """Return new values. In the plane, they have a last axis for (x, y)."""
        rng, shape = np.random.default_rng(random_state), np.broadcast_shapes(size)
        t = hats.draw(self._mean_masses, self.shape, int(np.prod(shape)), rng, self.periodic)
        values = self._chart.from_unit(t)
        return values.reshape(shape + values.shape[1:])[()]

    def loo(self) -> Any:
        """Return the leave-one-out log score, with a term for each point, for `arviz.compare`."""
        from arviz_stats.base import array_stats

        size, n = self._masses.shape[1], len(self.observed)
        if size < MIN_DRAWS or not n:
            raise ValueError(f"loo needs data and {MIN_DRAWS} draws; there are {n} and {size}.")
        # The points of one cell entered the likelihood alike, so they share their weights.
        cells, which = np.unique(self._stored["point_cell"].values, return_inverse=True)
        log_weights, pareto_k = array_stats.psislw(np.log(self._masses[cells]))
        basis, log_jacobian = self._basis(self.observed)
        without = np.exp(log_weights) @ self._masses.T
        near = without[which[:, None], basis.indices.reshape(n, -1)] * basis.data.reshape(n, -1)
        elpd = np.log(near.sum(axis=1)) + log_jacobian
        columns = {"elpd_i": elpd, "pareto_k": pareto_k[which]}
        terms = {key: xr.DataArray(v, dims="observation", name=key) for key, v in columns.items()}
        penalty = np.sum(self._log_mean(self.observed) - elpd)
        return elpd_data(elpd, np.ones(n), pareto_k[which], penalty, size, terms)

    @cached_property
    def _masses(self) -> np.ndarray:  # type: ignore[override]
        offset, design = self._stored["offset"].values, self._stored["design"].values
        log_p = log_masses(self.idata["posterior"].to_dataset(), offset, design)
        return np.exp(log_p.reshape(-1, offset.size).T, order="C")

    def _to_unit(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._chart.to_unit(rows)  # type: ignore[no-any-return]
