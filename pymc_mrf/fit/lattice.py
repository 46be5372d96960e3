"""What the fits on lattices and circles share: their size, their model and its check."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from pymc_mrf.domains.graph import Graph
from pymc_mrf.field.counts import CellCounts
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.sampling import Options, converge
from pymc_mrf.report.interpolated import log_masses

MAX_LATTICE = 250_000
CHECKED_CELLS = 32


def lattice_shape(cells: Any, default: tuple[int, ...]) -> tuple[int, ...]:
    """Return the number of cells along each axis, from one number or one for each."""
    if cells is None:
        return default
    shape: Any = (cells,) * len(default) if isinstance(cells, int | np.integer) else cells
    whole = isinstance(shape, tuple | list | np.ndarray) and all(
        isinstance(k, int | np.integer) and k >= 3 for k in shape
    )
    if not whole or len(shape) != len(default) or prod(map(int, shape)) > MAX_LATTICE:
        raise ValueError(
            "cells must be the number of cells along each axis, at least 3, with at most "
            f"{MAX_LATTICE:,} in all; got {cells!r}."
        )
    return tuple(map(int, shape))


class TrendPrior(NamedTuple):
    """Log masses that are a parametric family's, plus a `residual` field of learned precision."""

    graph: Graph
    offset: np.ndarray
    design: np.ndarray
    """The columns that the standard normal coefficients `trend` multiply."""
    log_precision: tuple[float, float]
    """Its mean and sd. The precision multiplies the integral of the squared Laplacian."""

    def model(self, counts: np.ndarray) -> pm.Model:
        with pm.Model(model=None) as model:
            precision = pm.LogNormal("precision", *self.log_precision)
            residual = MRFLogIntensity(
                "residual", self.graph, curvature=1, precision=precision, per_unit=True
            )
            trend = pm.Normal("trend", shape=self.design.shape[1])
            nu = self.offset + self.design @ trend + residual
            if counts.any():
                CellCounts("counts", nu, observed=counts)
        return model

    def arrays(self) -> dict[str, Any]:
        return {"offset": ("cell", self.offset), "design": (("cell", "term"), self.design)}

    def sample(self, counts: np.ndarray, options: Options) -> tuple[xr.DataTree, Any, list[str]]:
        """Return the draws, the model, and a note if they have not converged."""
        model, cells = self.model(counts), checked_cells(counts)

        def series(idata: xr.DataTree) -> list[Any]:
            posterior = idata["posterior"].to_dataset()
            log_p = log_masses(posterior, self.offset, self.design)
            return [log_p[..., cells], posterior["precision"]]

        idata, notes = converge(model, options, series)
        return idata, model, notes


def checked_cells(counts: np.ndarray) -> np.ndarray:
    """Return a few cells, spread through the data, to stand for all in a check of convergence."""
    weights = np.cumsum(counts + max(counts.mean(), 1e-9) / 10)
    return np.unique(np.searchsorted(weights, np.linspace(0, weights[-1], CHECKED_CELLS + 2)[1:-1]))
