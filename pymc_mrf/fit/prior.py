"""The default prior of `fit_density`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.lib.stride_tricks import sliding_window_view
from pytensor.tensor import TensorVariable

from pymc_mrf.field.conditioning import KnownShape
from pymc_mrf.field.constraints import Constraint, LogConcave
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.canvas import Canvas

# A fixed level would need a transform, which PyTensor would compile for each new canvas.
LEVEL = (0, 0.01)


def default_field(
    canvas: Canvas,
    guess: Any = None,
    constraints: Sequence[Constraint] = (),
    dims: str | None = None,
) -> TensorVariable:
    """Add the field `nu`, and the `precision` that it learns, to the current model."""
    terms = _kinked_terms(canvas, constraints) if canvas.kinked else _smooth_terms(canvas, guess)
    nu = MRFLogIntensity("nu", canvas.cells, **terms, level=LEVEL, per_unit=True, dims=dims)
    if constraints:
        KnownShape("shape", nu, constraints)
    return nu


def _smooth_terms(canvas: Canvas, guess: Any) -> dict[str, Any]:
    """Return penalties on the first three derivatives of the log density, on the canvas's axis.

    A dozen values can only tilt a guess, a hundred show its curvature, and more call for the
    smoother third derivative. Cauchy increments let each change sharply in a few places.
    """
    unit, n = canvas.unit, max(canvas.n, 10)
    width = _length(canvas) / canvas.cells.finite.sum()
    # Cauchy scales add up where normal variances do, so this keeps the meaning on any grid.
    refinement = 1.0 if canvas.heaped else unit / width / 10
    return {
        "gamma": refinement * unit * 3 * (10 / n) ** 3,
        "curvature": refinement * unit**3 * min(1, (50 / n) ** 0.8),
        "third": refinement * unit**5 * min(0.3, (n / 500) ** 1.5),
        "precision": pm.LogNormal("precision", -1.5, 1.5),
        "df": None if canvas.heaped else 1,
        "centre": canvas.guess if guess is None else guess,
        "axis": canvas.axis,
    }


def _kinked_terms(canvas: Canvas, constraints: Sequence[Constraint]) -> dict[str, Any]:
    """Return increments so heavy-tailed that a few make up all the curvature, or all the fall.

    A smooth prior keeps away from the edge of a constraint, where the uniform, the Laplace and
    every staircase lie. With half a degree of freedom, the scale goes as the width squared.
    """
    order = 2 if any(isinstance(constraint, LogConcave) for constraint in constraints) else 1
    cells = canvas.cells
    widths = sliding_window_view(cells.geometry.scale, order + 1).mean(axis=1)
    finite = sliding_window_view(cells.finite, order + 1).all(axis=1)
    # The unit grows with the cells, so that far tails are no freer than the bulk.
    cells_per_unit = max(cells.finite.sum() * canvas.unit / _length(canvas), 1)
    weight = finite * (cells_per_unit / 10) ** 3 * (cells_per_unit * widths) ** (2 * order - 1)
    return {
        "gamma" if order == 1 else "curvature": weight,
        "precision": pm.LogNormal("precision", 8, 4),
        "df": 0.5,
    }


def _length(canvas: Canvas) -> float:
    """Return the length of the finite cells on the axis."""
    ends = canvas.cells.edges[np.isfinite(canvas.cells.edges)][[0, -1]]
    return float(np.ptp(ends if canvas.axis is None else canvas.axis(ends)))
