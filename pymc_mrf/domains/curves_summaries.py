"""The moments, inequality and modes of each of a set of curves.

Other kinds of `Distributions` register their own formulas.
"""

from functools import singledispatch
from typing import Any

import numpy as np

from pymc_mrf.domains.curves import Curves, quietly

# Below this fall in log density across a piece, the closed forms cancel and their series take over.
NEARLY_FLAT = 0.05


@singledispatch
def mean(curves: Any) -> np.ndarray:
    origin, centres = _centres(curves)
    return np.asarray(origin + np.sum(np.exp(curves.log_mass) * centres, axis=0))


@singledispatch
@quietly
def variance(curves: Any) -> np.ndarray:
    mass, (_, centres), z = np.exp(curves.log_mass), _centres(curves), _fall(curves)
    series = curves.width[:, None] ** 2 * (1 / 12 - z**2 / 240 + z**4 / 6048)
    within = np.where(z < NEARLY_FLAT, series, (1 - (z / 2 / np.sinh(z / 2)) ** 2) / curves.rate**2)
    between = (centres - np.sum(mass * centres, axis=0)) ** 2
    return np.asarray(np.sum(mass * (within + between), axis=0))


@singledispatch
@quietly
def mean_difference(curves: Any) -> np.ndarray:
    """Return the mean distance between two independent values: twice the mean times the Gini."""
    mass, (_, centres), z = np.exp(curves.log_mass), _centres(curves), _fall(curves)
    series = curves.width[:, None] * (1 / 3 - z**2 / 90 + z**4 / 2520)
    within = np.where(z < NEARLY_FLAT, series, (np.sinh(z) - z) / (np.cosh(z) - 1) / curves.rate)
    below_less_above = np.cumsum(mass, axis=0) - np.cumsum(mass[::-1], axis=0)[::-1]
    return np.asarray(np.sum(mass**2 * within + 2 * mass * centres * below_less_above, axis=0))


@singledispatch
@quietly
def outline(curves: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return both ends of every solid piece, and the density there, approached from within it."""
    piece = np.repeat(curves.solid, 2)
    x = np.column_stack([curves.lower, curves.upper])[curves.solid].ravel()
    return x, np.exp(curves.log_height(piece, x, x))


def prominent_modes(x: np.ndarray, density: np.ndarray, prominence: float) -> np.ndarray:
    """Return the places of the peaks of one outline, or the middles of its plateaus.

    A peak counts if every path from it to a higher one descends by `prominence` times the greatest
    density. The density is zero beyond its support, so a peak may lie on a bound.

    >>> prominent_modes(np.arange(5.0), np.array([10, 2, 2.2, 1, 4]), 0.05)
    array([0., 4.])
    """
    from scipy.signal import find_peaks  # slow to import, and seldom needed

    # Rounding errors must not break up a plateau.
    height = np.concatenate([[0], np.round(density / density.max(), 10), [0]])
    _, peaks = find_peaks(height, prominence=prominence, plateau_size=1)
    return np.asarray((x[peaks["left_edges"] - 1] + x[peaks["right_edges"] - 1]) / 2)


def _fall(curves: Curves) -> np.ndarray:
    return np.asarray(np.minimum(curves.rate * curves.width[:, None], 100))


@quietly
def _centres(curves: Curves) -> tuple[float, np.ndarray]:
    """Return a knot in the bulk, and the mean of each piece measured from it."""
    heaviest = np.argmax(curves.log_mass[:, 0])
    origin = min(curves.knots[heaviest : heaviest + 2], key=abs)
    z = _fall(curves)
    series = curves.width[:, None] * (1 / 2 - z / 12 + z**3 / 720)
    depth = np.where(z < NEARLY_FLAT, series, (1 - z / np.expm1(z)) / curves.rate)
    lower, upper = curves.lower[:, None] - origin, curves.upper[:, None] - origin
    return origin, np.where(curves.slope > 0, upper - depth, lower + depth)
