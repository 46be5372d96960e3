"""The priors of `fit_density`. Each is a function that returns the terms of the field."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_mrf.field.conditioning import KnownShape
from pymc_mrf.field.constraints import Constraint, Decreasing, Increasing, LogConcave
from pymc_mrf.field.contrasts import windows
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.field.guess import log_masses
from pymc_mrf.field.values import CellIntervals
from pymc_mrf.fit.canvas import Canvas, for_size
from pymc_mrf.fit.sketch import LARGEST_N, log_vanishing

# A fixed level would need a transform, which PyTensor would compile for each new canvas.
LEVEL = (0, 0.01)

Prior = Callable[[Canvas], dict[str, Any]]


def add_field(
    prior: Prior, canvas: Canvas, guess: Any, constraints: Sequence[Constraint]
) -> TensorVariable:
    """Add the field `nu`, and the `precision` that it learns, to the current model."""
    centre = canvas.guess if guess is None else guess
    terms = {"centre": centre, "axis": canvas.axis} | prior(canvas)
    nu = MRFLogIntensity("nu", canvas.cells, **terms, level=LEVEL, per_unit=True, dims="cell")
    if constraints:
        KnownShape("shape", nu, constraints)
    return nu


def add_guess(nu: TensorVariable, canvas: Canvas, guess: Any) -> None:
    """Count the guess as one observation, spread over the cells, as the paper's `alpha` does.

    Smoothness alone would let half of the prior's draws climb to an end and pile up there.
    """
    cells = canvas.cells
    masses = np.exp(log_masses(cells, canvas.guess if guess is None else guess, "guess"))
    CellIntervals("guess", nu, cells, weights=masses, observed=np.tile(cells.centres, (2, 1)).T)


def under_constraints(prior: Prior, constraints: Sequence[Constraint], canvas: Canvas) -> Prior:
    """Return the prior to condition on `constraints`, in place of one that suits the data."""
    if canvas.cells.finite.sum() <= 3:
        return prior
    if any(isinstance(constraint, LogConcave) for constraint in constraints):
        return parabolic if prior is adaptive else gaussian_parabolic
    is_monotone = Increasing() in constraints or Decreasing() in constraints
    return monotone if is_monotone and prior is adaptive else prior


def adaptive(canvas: Canvas) -> dict[str, Any]:
    """Return the default: Cauchy increments, which may change sharply in a few places."""
    # Cauchy scales add up where normal variances do, so this keeps the meaning on any grid.
    return _smooth_terms(canvas, canvas.cells_per_unit / 10) | {"df": 1}


def heaped(canvas: Canvas) -> dict[str, Any]:
    """Return Gaussian increments, for data whose sharp features are what is left of heaps."""
    return _smooth_terms(canvas, 1)


def tabular(stiffness: np.ndarray, canvas: Canvas) -> dict[str, Any]:
    """Return Gaussian curvature alone, with a factor for each cell.

    A table cannot say where in a bracket a sharp change lies, so allowing for such changes would
    only give the posterior many modes.
    """
    curvature = _per_contrast(canvas, stiffness * canvas.unit**3, 2)
    return {"curvature": curvature, "precision": pm.LogNormal("precision", 1, 2)}


def monotone(canvas: Canvas) -> dict[str, Any]:
    """Return the default, but stiffer: a density that only falls has no bumps to leave room for."""
    terms = adaptive(canvas)
    return terms | {name: 2 * terms[name] for name in ("curvature", "third")}


def parabolic(canvas: Canvas) -> dict[str, Any]:
    """Return a penalty on the third derivative alone, for a log-concave density.

    Under penalties on lower ones, the constraint holds in every cell only if the field hardly
    leaves its centre, and conditioning on that would pin the density to the guess.
    """
    terms = gaussian_parabolic(canvas)
    return terms | {"third": terms["third"] * canvas.cells_per_unit / 10, "df": 1}


def gaussian_parabolic(canvas: Canvas) -> dict[str, Any]:
    """Return the like of `parabolic` for heaps and tables, which cannot place a sharp change."""
    return {"third": canvas.unit**5, "precision": pm.LogNormal("precision", 2, 3)}


def kinked(order: int, canvas: Canvas) -> dict[str, Any]:
    """Return increments so heavy-tailed that a few make up all the fall, or all the curvature.

    A smooth prior keeps away from the edge of a constraint, where the uniform, the Laplace and
    every staircase lie.
    """
    # The unit grows with the cells, so that far tails are no freer than the bulk.
    cells, cells_per_unit = canvas.cells, max(canvas.cells_per_unit, 1)
    units = _per_contrast(canvas, cells_per_unit * cells.geometry.scale, order)
    # On any grid, these scales give a length the same chance of a large increment. The precision
    # is fixed, since a few such increments could not tell it.
    df, uniform = 1 / 3 if order == 1 else 1 / 2, min(canvas.uniform, 0.99)
    weight = (cells_per_unit / 10) ** (2 / df - 1) * units ** (2 * order - 1)
    precision = np.exp(2 / df * (4.25 + 2 * uniform))
    terms = {"gamma" if order == 1 else "curvature": weight}
    if order == 2 and uniform > 0.01:
        # This shrinks the slope by the probability that there is none. The data have a precision
        # of n L^2 / 12 for it, and a small increment has three times that of its term.
        odds = uniform / (1 - uniform) * min(canvas.n, LARGEST_N)
        terms["gamma"] = odds * cells.widths.sum() / 36 / precision
    # Increments can add to a power of the distance to a bound, so the centre has a little less.
    ends = log_vanishing(cells.centres, 0.8 * np.array(canvas.powers), tuple(cells.edges[[0, -1]]))
    centre = cells.geometry.scale * np.exp(ends - ends.max())
    return terms | {"precision": precision, "df": df, "centre": centre, "axis": None}


def _smooth_terms(canvas: Canvas, factor: float) -> dict[str, Any]:
    """Return penalties on the first three derivatives of the log density, on the canvas's axis.

    A dozen values can only tilt a guess, a hundred show its curvature, and more call for the
    smoother third derivative. The second and third relax away from the middle, where a few values
    make a large bump in the log density.
    """
    unit, tuned = canvas.unit, partial(for_size, canvas.n)
    spread = tuned(1.2, 1.5, 3, 3, 3)
    relaxed = partial(_per_contrast, canvas, factor * (2 / (1 + canvas.depth**2)) ** 0.6)
    return {
        "gamma": factor * unit * tuned(0.8, 0.2, 0.05, 0.03, 0.03),
        "curvature": relaxed(2) * unit**3 * tuned(0.012, 0.04, 0.4, 0.13, 0.02),
        "third": relaxed(3) * unit**5 * tuned(2e-4, 1e-3, 0.02, 0.15, 0.2),
        "precision": pm.LogNormal("precision", canvas.uniform * spread, spread),
    }


def _per_contrast(canvas: Canvas, values: np.ndarray, order: int) -> np.ndarray:
    """Return the mean of `values` in the cells of each contrast, or zero if one is infinite."""
    size = len(canvas.cells)
    sums = np.convolve(values, np.ones(order + 1))[order:size]
    return np.asarray(windows(canvas.cells.finite, order + 1)[: size - order] * sums / (order + 1))
