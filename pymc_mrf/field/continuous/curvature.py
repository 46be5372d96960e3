"""Measure curvature by differences of gradients, and give it the forms that frames take.

A density of straight pieces has all its curvature in kinks, so a nudge must be about one
standard deviation long to see it.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cholesky_banded

from pymc_mrf.field.contrasts import pad
from pymc_mrf.field.expansion import Density
from pymc_mrf.field.moves.state import Expansion
from pymc_mrf.mcmc.banded import WIDTH

Gradient = Callable[[np.ndarray], np.ndarray]
"""Returns the gradient at a displacement from some state."""
Falls = Callable[[np.ndarray], np.ndarray]
"""Returns the mean fall in the gradient along each row of some nudges."""

MOST_RESCALING = 100.0
MAX_PROBED_STATES, PROBES_PER_ROUND = 12, 600
MAX_WHITENING_ROUNDS = 12
MAX_NEWTON_STEPS = 200
NEGLIGIBLE_REMAINDER = 0.6
TRACE = 0.05
CLIFF = 3.0
MOST_WIDENING = 2.0
CHANCE_EXCESS = 1.2
"""By which the largest of many spreads is overrated in a window of the warm-up."""


def probed(states: np.ndarray, nudges: int) -> np.ndarray:
    """Return the indices of some states, fewer the more nudges each one takes."""
    count = min(int(np.clip(PROBES_PER_ROUND // nudges, 2, MAX_PROBED_STATES)), len(states))
    return np.linspace(0, len(states) - 1, count).astype(int)


def differences(gradients: Sequence[Gradient], nudges: np.ndarray) -> np.ndarray:
    """Return the mean fall in the gradient along each row of `nudges`."""
    with np.errstate(all="ignore"):
        falls = [[(slope(-nudge) - slope(nudge)) / 2 for nudge in nudges] for slope in gradients]
        return np.asarray(np.mean(falls, axis=0))


def typical(falls: np.ndarray, nudges: np.ndarray) -> np.ndarray:
    """Average the falls at several states, less those few where a nudge went over a cliff."""
    sizes = np.nan_to_num(np.linalg.norm(falls @ nudges.T, axis=(1, 2)), nan=np.inf)
    return np.asarray(falls[sizes <= CLIFF * np.median(sizes)].mean(axis=0))


def whiten(falls: Falls, basis: np.ndarray) -> np.ndarray:
    """Return rows with the span of `basis`, along which the curvature is about one."""
    for _ in range(MAX_WHITENING_ROUNDS):
        basis, miss = _rewhiten(falls, basis)
        if miss < 4:
            break
    return basis


def _rewhiten(falls: Falls, basis: np.ndarray) -> tuple[np.ndarray, float]:
    """Return rows along which the curvature is nearer to one, and the factor by which it missed.

    A row that leaves the support is shortened.
    """
    with np.errstate(all="ignore"):
        curvature = falls(basis) @ basis.T
    own = np.abs(np.diag(curvature))
    wild = ~(own < MOST_RESCALING**2)
    if wild.any():
        # These would swamp the others, so their correlations wait for the next round.
        factors = np.where(np.isfinite(own), np.clip(own, 1, MOST_RESCALING**2), 10)
        return basis / np.sqrt(factors)[:, None], np.inf
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature + curvature.T) / 2)
    values = np.clip(np.abs(values), 1 / MOST_RESCALING, None)
    return (vectors / np.sqrt(values)).T @ basis, float(np.maximum(values, 1 / values).max())


def widen(root: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Stretch the Gaussian `z @ root` until no coordinate's is far below its observed spread.

    A curved ridge is longer than the curvature along a straight line suggests.
    """
    spreads = np.minimum(spreads, MOST_WIDENING * np.linalg.norm(root, axis=0))
    for _ in spreads:
        implied = np.linalg.norm(root, axis=0)
        j = np.argmax(spreads / implied)
        if not (excess := spreads[j] / implied[j]) > CHANCE_EXCESS:
            break
        along = root[:, j] / implied[j]
        root = root + (excess / np.sqrt(CHANCE_EXCESS) - 1) * np.outer(along, along @ root)
    return root


def climb(density: Density, start: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return about the highest point in the span of the rows of `basis`, whatever their units."""
    point = start.copy()
    falls = partial(differences, [lambda nudge: density(point + nudge)[1]])
    for _ in range(MAX_NEWTON_STEPS if len(basis) else 0):
        basis, miss = _rewhiten(falls, basis)
        value, gradient = density(point)
        step, gain = basis @ gradient @ basis, 0.0
        for halvings in range(50):
            if (gain := density(point + step / 2**halvings)[0] - value) > 0:
                point += step / 2**halvings
                break
        if not gain > 0.1 and miss < MOST_RESCALING / 2:
            break
    return point


def add_curvature(expansion: Expansion, matrix: np.ndarray, first_row: int) -> Expansion:
    """Add a symmetric matrix to an expansion: as a band if it nearly is one, else as columns."""
    diagonal = np.abs(np.diag(matrix))
    scale = np.sqrt(diagonal + 1)
    scaled = matrix / np.outer(scale, scale)
    outside = np.tril(scaled, -WIDTH)
    if np.linalg.norm(outside + outside.T, 2) < NEGLIGIBLE_REMAINDER:
        band = np.array([pad(np.diag(matrix, -j), scale.size) for j in range(WIDTH)])
        band[0] = (1 + TRACE) * diagonal + 1e-6
        with suppress(LinAlgError):
            root = cholesky_banded(band, lower=True)
            return expansion._replace(
                rows=np.insert(expansion.rows, first_row, root, axis=0),
                weights=np.insert(expansion.weights, 0, 1.0, axis=0),
            )
    values, vectors = np.linalg.eigh(scaled)
    columns = (vectors * np.sqrt(np.maximum(values, 0))).T[values > 1e-4] * scale
    return expansion._replace(
        diagonal=expansion.diagonal + TRACE * diagonal,
        columns=np.vstack([expansion.columns, columns]),
    )
