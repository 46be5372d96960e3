"""Condition a whole model on the shape of a field."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.tensor import TensorVariable

from pymc_mrf.field.constraints import Constraint, Walls, as_constraints
from pymc_mrf.field.distribution import layout_of


class ShapeIndicator(OpFromGraph):
    """Zero where a field obeys `constraints`, and minus infinity elsewhere."""

    constraints: tuple[Constraint, ...]


class KnownShape:
    """The knowledge that a field obeys `constraints`, entered like data.

    `constraints=` on the field restricts its prior for each value of the hyperparameters, and
    leaves their priors as declared. This conditions the whole model instead, so the shape also
    informs the precision and the centre, and no normalising constant has to be tabulated. It is a
    `Potential`: `pm.sample` respects it, and `pm.sample_prior_predictive` does not.
    """

    def __new__(  # type: ignore[misc]
        cls, name: str, nu: Any, constraints: Sequence[Constraint] | Constraint
    ) -> TensorVariable:
        layout = layout_of(pt.as_tensor(nu))
        if layout is None:
            raise TypeError(f"nu must be an MRFLogIntensity variable itself; got {nu}.")
        constraints, inner = as_constraints(constraints), nu.type()
        holds = Walls(layout.cells, layout.walls.constraints + constraints).hold(inner, pt)
        indicator = pt.where(pt.all(holds), 0.0, -np.inf).astype("float64")
        op = ShapeIndicator([inner], [indicator], inline=True, on_unused_input="ignore")
        op.constraints = constraints
        return pm.Potential(name, op(nu))
