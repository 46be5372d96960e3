"""Wolpert and Lavine's rules for turning beliefs into the prior's parameters."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from pymc_mrf.domains.inputs import as_finite, refuse
from pymc_mrf.domains.partition import Partition, require_partition
from pymc_mrf.field.constraints import Constraint
from pymc_mrf.field.guess import log_masses

FLATTEST = 0.1


def cell_masses(cells: Partition, guess: Any) -> np.ndarray:
    """Return the probability of each cell under a SciPy distribution, or normalise masses.

    >>> from scipy import stats
    >>> cell_masses(Partition([-np.inf, 0, np.inf]), stats.norm())
    array([0.5, 0.5])
    """
    require_partition(cells)
    return np.exp(log_masses(cells, guess, "guess"))


def elicit_alpha_beta(
    cells: Partition, guess: Any, *, alpha: ArrayLike | None = None, total: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `alpha` and `beta` whose gamma terms have the guessed masses as their means.

    Parameters
    ----------
    guess : SciPy distribution or array_like
        The guessed distribution, or its mass in each cell.
    alpha : array_like, optional
        The shape for each cell. The paper's 2, the default, puts even odds on lying within a
        factor of about two of the guess.
    total : float, optional
        Instead of `alpha`: make it this total times the guessed masses, which is a Dirichlet
        process and means the same on any partition.
    """
    masses = cell_masses(cells, guess)
    if alpha is not None and total is not None:
        raise ValueError("Give alpha or total, not both.")
    if total is None:
        shapes = as_finite(2 if alpha is None else alpha, "alpha")
    else:
        shapes = as_finite(total, "total") * masses
    refuse(shapes <= 0, shapes, "alpha" if total is None else "total", "zero or negative")
    if shapes.shape not in ((), masses.shape):
        raise ValueError(
            f"alpha must be a scalar or {len(cells)} values; got shape {shapes.shape}."
        )
    refuse(masses < 1e-300, masses, "the guessed masses", "too small to divide by")
    return shapes + np.zeros_like(masses), shapes / masses


def elicit_gamma(
    cells: Partition,
    guess: Any,
    *,
    probability: float | None = None,
    z: float | None = None,
    lower: float | None = None,
    upper: float | None = None,
) -> np.ndarray:
    """Return the k - 1 values of `gamma` that make the density monotone where the guess is.

    The rule is `gamma_i = 2 z^2 / log(f_(i-1) / f_(i+1))^2` for the guessed densities f. It is
    infinite where the guess is flat or turns, so the log ratio counts as at least a tenth of
    its median. As in the paper, an infinite cell counts as being as wide as its neighbour. At a
    finite end, twice the one-sided ratio is used.

    Parameters
    ----------
    probability : float, optional
        The belief that all the cells in the interval lie between their neighbours.
    z : float, optional
        Instead of `probability`: the two-sided normal quantile of that belief for one cell.
    lower, upper : float, optional
        Set `gamma` only from each cell in this interval to the next. It is zero elsewhere, so
        the results for adjoining intervals can be added.
    """
    require_partition(cells)
    if (probability is None) == (z is None):
        raise ValueError("Give one of probability and z.")
    links = cells.finite[:-1] & cells.finite[1:]
    chosen = Constraint(lower, upper).binds(cells, 0)[:-1] & links
    if not chosen.any():
        raise ValueError("gamma needs two finite cells side by side, and the interval has none.")
    if probability is not None:
        if not 0 < probability < 1:
            raise ValueError(f"probability must lie between 0 and 1; got {probability}.")
        z = ndtri((1 + probability ** (1 / chosen.sum())) / 2)
    if z is None or not 0 < z < np.inf:
        raise ValueError(f"z must be positive and finite; got {z}.")
    widths = np.pad(cells.widths[cells.finite], ~cells.finite[[0, -1]] * 1, mode="edge")
    log_density = log_masses(cells, guess, "guess") - np.log(widths)
    ratio = np.abs(2 * np.gradient(log_density))[:-1][links]
    if ratio.max() < 1e-9:
        raise ValueError("The guess is flat, so it has no direction to be monotone in. Set gamma.")
    gamma = np.zeros(len(cells) - 1)
    gamma[links] = 2 * z**2 / np.maximum(ratio, FLATTEST * np.median(ratio[ratio > 1e-9])) ** 2
    return np.asarray(gamma * chosen)
