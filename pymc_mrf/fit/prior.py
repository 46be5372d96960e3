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
    cells, axis = canvas.cells, canvas.axis
    ends = cells.edges[np.isfinite(cells.edges)][[0, -1]]
    length = np.ptp(ends if axis is None else axis(ends))
    order = min(3, cells.finite.sum() - 1)
    term = {("gamma", "curvature", "third")[order - 1]: (length / 8) ** (2 * order - 1)}
    nu = MRFLogIntensity(
        "nu",
        cells,
        **term,
        precision=pm.LogNormal("precision", 0, 4),
        centre=canvas.guess if guess is None else guess,
        per_unit=True,
        axis=axis,
        dims=dims,
    )
    if constraints:
        KnownShape("shape", nu, constraints)
    return nu
