"""Coordinates in which a field is close to Gaussian, whatever its precision."""

import numpy as np
from scipy.linalg import null_space
from scipy.special import softmax

from pymc_mrf.field.continuous.moves.charted import Chart
from pymc_mrf.field.contrasts import apply_padded
from pymc_mrf.field.layout import ORDERS, Layout
from pymc_mrf.field.moves.state import Target

LEAST_SLACK = 1e-14
KNEE = 1.0
"""In standard deviations of one slack, given the data and the others."""


def has_chart(layout: Layout) -> bool:
    """Whether the prior is Gaussian in its contrasts, or leaves the walls' slacks independent."""
    walls = layout.walls
    if not walls:
        return not np.isfinite(layout.df)
    order = walls.orders[0]
    is_everywhere = np.array_equal(walls.stencil.weight, [layout.axis.allowed(order)])
    return is_everywhere and not walls.unimodal and all(ORDERS[t] <= order for t in layout.terms)


def spectral_chart(
    target: Target, centre: np.ndarray, white: np.ndarray, mean: np.ndarray, precision: float
) -> Chart:
    """Turn the `white` rows, of unit curvature at `precision`, so that the prior's is diagonal."""
    rough = _contrasts(target, white)[:, : target.scaled].reshape(len(white), -1)
    shares, turn = np.linalg.eigh(precision * rough @ rough.T)
    basis = turn.T @ white
    inverse = _inverse(basis)
    typical = inverse @ (mean - centre)
    shares, no_walls = np.clip(shares, 0, 1), np.zeros(0)
    return Chart(centre, basis, inverse, no_walls, no_walls, typical, shares, precision)


def folded_chart(
    target: Target, layout: Layout, mean: np.ndarray, count: int, precision: float
) -> Chart:
    """Let each slack bend the field alone, and disturb least the cells that hold the middle values.

    A steep edge then leaves the bulk alone, even at a knot that warm-up never saw it at.
    """
    flat, cells = layout.log_widths, np.eye(layout.size)
    walls = apply_padded(target.walls.rows, cells)[:, 0, target.walls.weight[0] > 0].T
    jumps = _contrasts(target, cells)[:, target.scaled :].reshape(flat.size, -1).T
    p = softmax(mean)
    is_middle = (p.cumsum() > 0.25) & (p.cumsum() - p < 0.75)
    seen, middle = (np.vstack([np.diag(np.sqrt(count * w)), jumps]) for w in (p, p * is_middle))
    bends, unseen = np.linalg.pinv(walls), null_space(walls)
    bends -= unseen @ np.linalg.lstsq(middle @ unseen, middle @ bends)[0]
    basis = np.vstack([bends.T, null_space(np.vstack([walls, np.ones(flat.size)])).T])
    inverse = np.vstack([walls, _inverse(basis)[len(walls) :]])
    knees = KNEE / (np.linalg.norm(seen @ bends, axis=0) + 1e-9)
    widths, zeros = layout.cells.geometry.scale[np.abs(walls).argmax(axis=1)], np.zeros(len(basis))
    units = widths ** (1 - layout.walls.orders[0])
    return Chart(flat, basis, inverse, knees, units, zeros, zeros, precision)


def coordinates(chart: Chart, x: np.ndarray, precision: float) -> np.ndarray:
    amounts = chart.inverse @ (x - chart.origin)
    root = np.sqrt(1 - chart.share + chart.share * precision / chart.precision)
    found = amounts * root - chart.typical / root
    slacks = np.maximum(amounts[: chart.knees.size], LEAST_SLACK) / chart.knees
    found[: slacks.size] = slacks + np.log(-np.expm1(-slacks))
    return np.asarray(found)


def _contrasts(target: Target, fields: np.ndarray) -> np.ndarray:
    """Return those of the quadratic terms, at unit precision."""
    return apply_padded(target.quadratic.rows, fields) * np.sqrt(target.quadratic.weight)


def _inverse(basis: np.ndarray) -> np.ndarray:
    """Return the rows that read a field's amounts, and do not see its level."""
    return np.linalg.inv(np.vstack([basis, np.ones(len(basis) + 1)]).T)[:-1].copy()
