"""Fit the quadratic stand-in for a target's non-quadratic terms, from some points."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, cholesky_banded

from pymc_mrf.field.contrasts import apply_padded, pad
from pymc_mrf.field.evidence import as_matrix
from pymc_mrf.field.moves.state import FREE_LEVEL, OWN_LEVEL, Expansion, Target
from pymc_mrf.field.moves.target import MAX_EXPONENT
from pymc_mrf.mcmc.banded import PAD, WIDTH

MAX_COLUMNS = 32
PROBE_PERIOD = 64

Density = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Returns a log density and its gradient."""


def expand(
    target: Target,
    points: np.ndarray,
    gradient: np.ndarray,
    wall_weights: np.ndarray,
    foreign: Density | None,
    roughness: float,
) -> Expansion:
    """Average the curvature over `points`, where the terms have the mean `gradient`.

    A skewed cell, such as an empty one in a tail, is better described so than at its mode.
    """
    size, level = target.linear.size, target.level
    if level.mode == FREE_LEVEL:
        points = points - points.max(axis=1, keepdims=True)
        points -= np.log(np.exp(points).sum(axis=1, keepdims=True))
    elif level.mode != OWN_LEVEL:
        points = points + (level.mean - points @ level.weights)[:, None]
    point = points.mean(axis=0)
    intensity = np.exp(np.clip(points, -MAX_EXPONENT / 2, MAX_EXPONENT / 2)).mean(axis=0)
    outflow, diagonal, columns = _mass_curvature(target, intensity)
    soft = np.exp(apply_padded(target.soft.rows, points) + target.soft.offset).mean(axis=0)
    rows, weights = [target.quadratic.rows, target.soft.rows], [soft]
    if wall_weights.any():
        rows.append(target.walls.rows)
        weights.append(wall_weights)
    if foreign is not None:
        band = np.mean([_probe_band(foreign, x) for x in points[:: -(-len(points) // 3)]], axis=0)
        own, root = _split_band(band)
        diagonal = diagonal + own
        rows.append(root)
        weights.append(np.ones((len(root), size)))

    gauge = np.zeros(size)
    if level.mode == FREE_LEVEL and outflow.any():
        # This cancels the normalisers' dense curvature, leaving that of Poisson counts.
        gauge = outflow / np.sqrt(outflow.sum())
    elif level.mode != OWN_LEVEL:
        gauge = level.weights * (
            1 if level.mode == FREE_LEVEL else 100 * np.sqrt(diagonal.sum() + 1)
        )
        columns.append(gauge)
    return Expansion(
        point=pad(point, size + PAD),
        gradient=pad(gradient - wall_push(target, wall_weights, point), size + PAD),
        diagonal=diagonal,
        rows=np.vstack(rows),
        weights=np.vstack(weights),
        columns=np.vstack([target.anchors, *columns]),
        relief=_relief(target, intensity, outflow),
        gauge=gauge,
        roughness=roughness,
    )


def wall_push(target: Target, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the gradient of `sum(weights * slack^2) / 2`."""
    rows = target.walls.rows
    force = weights * (apply_padded(rows, x) + target.walls.offset)
    return np.sum([np.roll((rows[:, j] * force).sum(axis=0), j) for j in range(WIDTH)], axis=0)


def _mass_curvature(
    target: Target, intensity: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return the expected counts, the part of them seen cell by cell, and the dense columns.

    A count on a run of cells informs only their total, which takes a dense column. The runs
    that hide the least are treated as if they had been seen cell by cell.
    """
    count = target.sums.count
    weights = as_matrix(target.sums, intensity.size)
    mass = weights @ intensity
    outflow = intensity * (target.rate + (np.maximum(-count, 0) / mass) @ weights)
    diagonal, columns = outflow, []
    coarse = np.flatnonzero(count > 0)
    if coarse.size:
        length = np.diff(target.sums.bounds)[coarse]
        runs, run = np.unique(length + 1j * target.sums.first[coarse], return_inverse=True)
        hidden = np.bincount(run, count[coarse]) * (runs.real - 2) ** 2
        for chosen in np.argsort(-hidden)[: min(MAX_COLUMNS, np.count_nonzero(hidden))]:
            members = np.zeros(count.size)
            members[coarse[run == chosen]] = count[coarse[run == chosen]]
            spread = intensity * ((members / mass) @ weights)
            diagonal = diagonal - spread
            columns.append(spread / np.sqrt(members.sum()))
    p = intensity / intensity.sum()
    for values, precision in zip(target.moments.values, target.moments.precision, strict=True):
        columns.append(np.sqrt(precision) * p * (values - p @ values))
    return outflow, np.maximum(diagonal, 0), columns


def _relief(target: Target, intensity: np.ndarray, outflow: np.ndarray) -> np.ndarray:
    """Return the negative curvature of the largest normaliser that the gauge does not cancel."""
    sums, relief = target.sums, np.zeros(intensity.size)
    if not np.any(sums.count < 0):
        return relief
    j = np.argmin(sums.count)
    weights = sums.weights[sums.bounds[j] : sums.bounds[j + 1]]
    relief[sums.first[j] :][: weights.size] = weights
    count, total = -sums.count[j], outflow.sum()
    share = relief * intensity / (relief @ intensity)
    if target.level.mode != FREE_LEVEL:
        return np.asarray(np.sqrt(count) * share)
    others = max(total - count, 1e-6 * total)
    return np.asarray(np.sqrt(count * total / others) * (share - outflow / total))


def _probe_band(density: Density, x: np.ndarray) -> np.ndarray:
    """Return the lower band of minus the Hessian, nudging far-apart cells together."""
    size, nudge = x.size, 1e-5
    cell = np.arange(size)
    base, band = density(x)[1], np.zeros((WIDTH, size))
    for phase in range(min(size, PROBE_PERIOD)):
        chosen = cell[phase::PROBE_PERIOD]
        nudged = x.copy()
        nudged[chosen] += nudge
        change = pad((base - density(nudged)[1]) / nudge, size + PAD)
        band[:, chosen] = [change[chosen + j] for j in range(WIDTH)]
    return np.nan_to_num(band, posinf=0, neginf=0)


def _split_band(band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a band as a diagonal or, if it couples neighbours and is positive, as rows."""
    diagonal = np.maximum(band[0], 0)
    if np.any(np.abs(band[1:]) > 0.2 * diagonal):
        try:
            lifted = np.vstack([diagonal + 1e-7 * diagonal.max(), band[1:]])
            return np.zeros_like(diagonal), cholesky_banded(lifted, lower=True)[None]
        except LinAlgError:
            pass
    return diagonal, np.zeros((0, *band.shape))
