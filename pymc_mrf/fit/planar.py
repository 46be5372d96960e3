"""`fit_intensity` for points in the plane."""

from typing import Any

import numpy as np
import pymc as pm

from pymc_mrf.domains.grid import Grid, as_points
from pymc_mrf.domains.windows import PROBES, Window
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.lattice import checked_cells, lattice_shape
from pymc_mrf.fit.sampling import converge
from pymc_mrf.fit.surface import column_names
from pymc_mrf.report.planar import PlanarIntensityFit

DEFAULT_CELLS = 1600
LOG_PRECISION = (-1.0, 3.0)
LEVEL_SD = 5.0


def fit_planar_intensity(
    events: Any, window: Any, *, cells: Any, label: Any, options: dict[str, Any]
) -> PlanarIntensityFit:
    """Fit a log-Gaussian Cox process to rows (x, y), in a rectangle or in polygons."""
    names, points, region = column_names(events, label), as_points(events, "events"), Window(window)
    if not (inside := region.contains(points)).all():
        first = int(inside.argmin())
        raise ValueError(
            f"{np.sum(~inside)} of {len(points)} events lie outside the window, the first being "
            f"{tuple(points[first].tolist())} at position {first}. Widen it, or leave them out."
        )
    grid = region.grid(lattice_shape(cells, _square_cells(region)))
    counts, shares = grid.count(points), region.shares(grid)
    # A cell that holds an event has some of the window, even if every probe missed it.
    shares = np.where((counts > 0) & (shares == 0), 0.5 / PROBES**2, shares)
    model, checked = intensity_model(grid, counts, shares), checked_cells(counts)
    idata, notes = converge(
        model, options, lambda run: [run.posterior["nu"][..., checked], run.posterior["precision"]]
    )
    return PlanarIntensityFit._of(idata, model, region, grid.shape, shares, points, names, notes)


def intensity_terms(grid: Grid, events: float, area: float) -> dict[str, Any]:
    """Return the field's arguments: a thin plate, under tension at a tenth of the window's size."""
    level = np.log(max(events, 1) / area), LEVEL_SD
    return {"gamma": 1.0, "curvature": grid.areas.sum() / 100, "level": level, "per_unit": True}


def intensity_model(grid: Grid, counts: np.ndarray, shares: np.ndarray) -> pm.Model:
    """Return the model of counts in cells, of which these shares lie in the window."""
    with pm.Model(model=None) as model:
        terms = intensity_terms(grid, counts.sum(), grid.areas @ shares)
        nu = MRFLogIntensity(
            "nu", grid, precision=pm.LogNormal("precision", *LOG_PRECISION), **terms
        )
        pm.Poisson("counts", shares * pm.math.exp(nu), observed=counts)
    return model


def _square_cells(window: Window) -> tuple[int, ...]:
    aspect = window.sides / window.sides[::-1]
    return tuple(
        np.sqrt(DEFAULT_CELLS * aspect).round().clip(4, DEFAULT_CELLS // 4).astype(int).tolist()
    )
