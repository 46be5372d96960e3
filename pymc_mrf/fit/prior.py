"""The default prior of `fit_density`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_mrf.field.conditioning import KnownShape
from pymc_mrf.field.constraints import Constraint
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.canvas import Canvas


def default_field(
    canvas: Canvas,
    guess: Any = None,
    constraints: Sequence[Constraint] = (),
    dims: str | None = None,
) -> TensorVariable:
    """Add the field `nu`, and the `precision` that it learns, to the current model."""
    nu = MRFLogIntensity(
        "nu",
        canvas.cells,
        **_weights(canvas),
        precision=pm.LogNormal("precision", -1.5, 1.5),
        df=1,
        centre=canvas.guess if guess is None else guess,
        per_unit=True,
        axis=canvas.axis,
        dims=dims,
    )
    if constraints:
        KnownShape("shape", nu, constraints)
    return nu


def _weights(canvas: Canvas) -> dict[str, float]:
    """Return the weights on the first three derivatives.

    A dozen values can only tilt a guess, a hundred show its curvature, and more call for the
    smoother third derivative. Cauchy increments let each change sharply in a few places.
    """
    cells, unit, n = canvas.cells, canvas.unit, max(canvas.n, 10)
    ends = cells.edges[np.isfinite(cells.edges)][[0, -1]]
    width = np.ptp(ends if canvas.axis is None else canvas.axis(ends)) / cells.finite.sum()
    # Cauchy scales add up where normal variances do, so this keeps the meaning on any grid.
    refinement = unit / width / 10
    return {
        "gamma": refinement * unit * 3 * (10 / n) ** 3,
        "curvature": refinement * unit**3 * min(1, (50 / n) ** 0.8),
        "third": refinement * unit**5 * min(0.3, (n / 500) ** 1.5),
    }
