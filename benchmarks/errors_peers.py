"""The posterior of the regression in `errors.py`, rewritten to suit nutpie."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from scipy import linalg

from pymc_mrf.field import assembly
from pymc_mrf.field.continuous.prior import CELLS, pin
from pymc_mrf.field.continuous.tensors import Curve
from pymc_mrf.field.contrasts import apply_padded
from pymc_mrf.field.distribution import layout_of, parameters_of
from pymc_mrf.field.parameters import fixed_values

TABLE_STEP = 0.05


def gaussian_prior(nu):
    """Return the precision matrix that is scaled, the one that is not, and the mean."""
    layout = layout_of(nu)
    values = fixed_values(parameters_of(nu.owner.inputs), layout.log_widths)
    stencil = assembly.quadratic_stencil(layout, values)
    rows = apply_padded(stencil.rows, np.eye(layout.size)) * np.sqrt(stencil.weight)
    squares = np.einsum("atc,btc->tab", rows, rows)
    return squares[:-1].sum(axis=0), squares[-1], values.centre


def peers(model, x, y, means):
    """`means` has the posterior means of every log p and the log precision: a free pilot run."""
    prior, size = gaussian_prior(model["nu"]), len(CELLS)
    build = partial(_build, model["y"].owner.op.outline, prior, x, y, means[:size], means[size])
    return {"centred": partial(build, False), "partly centred": partial(build, True)}


def _build(outline, prior, x, y, log_p, log_tau, partly):
    """The intercept and the scale are sampled on the cells' axis, as in our step."""
    (rough, jumps, centre), counts = prior, y.size * np.exp(log_p)
    tau, z = pm.LogNormal("nu_precision", 0, 2), pm.Flat("z", shape=log_p.size)
    stiffness, basis = linalg.eigh(rough, np.diag(counts + 1e-6) + jumps)
    now, then = (1 + t * np.maximum(stiffness, 0) for t in (tau, np.exp(log_tau)))
    if partly:
        typical = np.linalg.solve(basis, log_p - centre)
        away = basis @ (typical * then / now + z / pt.sqrt(now))
        pm.Potential("jacobian", -pt.log(now).sum() / 2)
    else:
        away = log_p - centre + basis @ (z / np.sqrt(then))
    nu = pm.Deterministic("nu", centre + away)
    level = counts @ (nu - log_p) / np.sqrt(y.size)
    penalty = away @ (tau * (rough @ away) + jumps @ away) + level**2
    pm.Potential("field", (log_p.size - 3) / 2 * pt.log(tau) - penalty / 2)
    pin("nu", nu, CELLS)

    curve, origin, log_unit = Curve(outline, nu), pm.Flat("origin"), pm.Flat("log_unit")
    mean, spread = curve.standard()
    intercept = pm.Deterministic("intercept", origin + pt.exp(log_unit) * mean)
    sigma = pm.Deterministic("sigma", pt.exp(log_unit) * spread)
    pm.Potential("priors", pt.log(sigma) - (sigma / 5) ** 2 / 2 - (intercept / 10) ** 2 / 2)
    u = (y - origin - x @ pm.Normal("slope", 0, 10, shape=x.shape[1])) * pt.exp(-log_unit)
    piece = _look_up(outline.knots, disconnected_grad(u))
    at_zero = curve.heights - curve.slopes * curve.starts
    pm.Potential("y", pt.sum(at_zero[piece] + curve.slopes[piece] * u) - y.size * log_unit)


def _look_up(knots, u):
    """Do what `searchsorted` does, by a table and one comparison."""
    grid = np.arange(knots[0] - TABLE_STEP, knots[-1] + 2 * TABLE_STEP, TABLE_STEP)
    table = np.searchsorted(knots, grid)
    entry = pt.clip(((u - grid[0]) / TABLE_STEP).astype("int64"), 0, grid.size - 1)
    return pt.as_tensor(table)[entry] + (u > pt.as_tensor(np.append(knots, np.inf)[table])[entry])
