"""Fit the quadratic stand-in for a target's non-quadratic terms, from some points."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, cholesky_banded

from pymc_mrf.field.contrasts import apply_padded, pad
from pymc_mrf.field.evidence import as_matrix
from pymc_mrf.field.moves.state import (
    FREE_LEVEL,
    OWN_LEVEL,
    PINNED_LEVEL,
    Bends,
    Expansion,
    Outcomes,
    Target,
)
from pymc_mrf.field.moves.target import measure_outcomes
from pymc_mrf.field.wall_models import WallModel
from pymc_mrf.mcmc.banded import PAD, WIDTH
from pymc_mrf.mcmc.compiled import MAX_EXPONENT, pack

MAX_COLUMNS = 32
PROBE_PERIOD = 64
NEGLIGIBLE_CURVE = 0.15
NEGLIGIBLE_RUN = 0.25
"""The shares of its cells' information that a run hides, summed over those cells."""

Density = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Returns a log density and its gradient."""


def expand(
    target: Target,
    points: np.ndarray,
    gradient: np.ndarray,
    walls: WallModel,
    foreign: Density | None,
    roughness: float,
    fidelity: float,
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
    intensity = mean_intensity(points)
    masses = _Masses(target, intensity)
    outflow, diagonal, columns = masses.outflow, masses.diagonal, masses.columns
    pull, stiffness = _expand_outcomes(target, points)
    if target.walls.weight.size:
        masses.log_sums = []  # straightening would curve the walls
    soft = np.exp(apply_padded(target.soft.rows, points) + target.soft.offset).mean(axis=0)
    rows, weights = [target.quadratic.rows, target.soft.rows], [soft]
    if foreign is not None:
        with np.errstate(invalid="ignore"):
            own, root = _split_band(_probe_band(foreign, points))
        diagonal = diagonal + own
        rows.append(root)
        weights.append(np.ones((len(root), size)))
    sprung = len(walls.weights) * bool(walls.weights.any())
    rows.append(target.walls.rows[:sprung])
    weights.append(walls.weights[:sprung])

    gauge = np.zeros(size)
    if level.mode == FREE_LEVEL and outflow.any():
        # This cancels the normalisers' dense curvature, leaving that of Poisson counts.
        gauge = outflow / np.sqrt(outflow.sum())
    elif level.mode != OWN_LEVEL:
        gauge = level.weights * (
            1
            if level.mode == FREE_LEVEL
            else 100 * np.sqrt(diagonal.sum() + fidelity * stiffness.sum() + 1)
        )
        columns.append(gauge)
    return Expansion(
        point=pad(point, size + PAD),
        gradient=pad(gradient - fidelity * pull, size + PAD),
        diagonal=diagonal,
        outcome_gradient=pull,
        outcome_diagonal=stiffness,
        rows=np.vstack(rows),
        weights=np.vstack(weights),
        columns=np.vstack([target.anchors, *columns]),
        relief=_relief(target, intensity, outflow),
        gauge=gauge,
        bends=masses.bends(points),
        wall_pull=walls.pull[:sprung],
        folds=walls.folds,
        roughness=roughness,
    )


def mean_intensity(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(np.clip(points, -MAX_EXPONENT / 2, MAX_EXPONENT / 2)).mean(axis=0))


def mean_derivatives(outcomes: Outcomes, points: np.ndarray) -> np.ndarray:
    """Return the score and the information of each predictor, averaged over `points`."""
    handle, total = pack(outcomes), np.zeros((2, outcomes.cell.size))
    for x in points:
        measure_outcomes(handle, x)
        total += outcomes.score, outcomes.information
    return total / len(points)


def _expand_outcomes(target: Target, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return their gradient in the cells and minus its diagonal, at unit fidelity."""
    outcomes, size = target.outcomes, target.linear.size
    if not outcomes.cell.size:
        return np.zeros(size), np.zeros(0)
    score, information = mean_derivatives(outcomes, points)
    pull = np.bincount(outcomes.cell, score * outcomes.load, size)
    if target.level.mode == PINNED_LEVEL:
        pull -= pull.sum() * target.level.weights
    return pull, np.bincount(outcomes.cell, information * outcomes.load**2, size)


class _Masses:
    """The curvature of the terms in the intensity: a diagonal, and dense columns.

    A count on a run of cells informs only their total, which takes a column. The runs that hide
    the least are treated as if they had been seen cell by cell.
    """

    def __init__(self, target: Target, intensity: np.ndarray) -> None:
        self.intensity, count = intensity, target.sums.count
        self.columns: list[np.ndarray] = []
        self.log_sums: list[tuple[np.ndarray, np.ndarray]] = []
        weights = as_matrix(target.sums, intensity.size)
        mass = weights @ intensity
        #: The expected count in each cell.
        self.outflow = intensity * (target.rate + (np.maximum(-count, 0) / mass) @ weights)
        self.diagonal = self.outflow
        coarse = np.flatnonzero(count > 0)
        length = np.diff(target.sums.bounds)[coarse]
        runs, run = np.unique(length + 1j * target.sums.first[coarse], return_inverse=True)
        hidden = np.bincount(run, count[coarse]) * (runs.real - 1.9) ** 2
        for chosen in np.argsort(-hidden)[:MAX_COLUMNS]:
            members = np.zeros(count.size)
            members[coarse[run == chosen]] = count[coarse[run == chosen]]
            self._add_run((members / mass) @ weights, members.sum())
        for values, precision in zip(target.moments.values, target.moments.precision, strict=True):
            self._add_mean(values - values.min(), precision)
        # A trace of each column stays on the diagonal, to keep the factor well conditioned.
        traces = [np.abs(column) / np.abs(column).sum() / 100 for column in self.columns]
        self.diagonal = np.maximum(self.diagonal, 0) + sum(traces)

    def _add_run(self, weights: np.ndarray, count: float) -> None:
        spread = self.intensity * weights
        if np.sum(spread * (1 - spread / count) / (self.outflow + 1e-300)) < NEGLIGIBLE_RUN:
            return
        noise = 3 / np.sqrt(count) if count > 100 else 0
        self.diagonal = self.diagonal - spread * (1 + noise)
        self.columns.append(spread / np.sqrt(count))
        self.log_sums.append((weights, spread))

    def _add_mean(self, values: np.ndarray, precision: float) -> None:
        p = self.intensity / self.intensity.sum()
        self.columns.append(np.sqrt(precision) * p * (values - p @ values))
        load = np.sqrt(precision) * (p @ values) * self.columns[-1]
        self.log_sums += [(values, load), (np.ones(values.size), -load)]

    def bends(self, points: np.ndarray) -> Bends:
        """Return every log sum that has a column, with no excess on average over `points`."""
        weights, loads = np.reshape(self.log_sums, (-1, 2, self.intensity.size)).swapaxes(0, 1)
        tangents = weights * self.intensity / (weights @ self.intensity)[:, None]
        bends = Bends(weights.copy(), tangents, np.zeros(len(weights)), loads.copy())
        return bends._replace(offset=_excess(bends, points).mean(axis=0))


def _excess(bends: Bends, points: np.ndarray) -> np.ndarray:
    top = points.max(axis=1, keepdims=True)
    log_sums = np.log(np.exp(points - top) @ bends.weights.T + 1e-300) + top
    return np.asarray(log_sums - points @ bends.tangents.T)


def needed_bends(bends: Bends, points: np.ndarray) -> Bends:
    """Keep the bends whose ridge, over `points`, curves by a good part of its width."""
    stiffness = np.abs(bends.loads).sum(axis=1)
    needed = np.sqrt(stiffness) * _excess(bends, points).std(axis=0) > NEGLIGIBLE_CURVE
    return Bends._make(part[needed] for part in bends)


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


def _probe_band(density: Density, points: np.ndarray) -> np.ndarray:
    """Return the lower band of minus the Hessian, nudging far-apart cells together.

    The nudge matches the cells' own jitter, so that a kink shows as the curvature it acts like.
    """
    size = points.shape[1]
    jitter = np.diff(points, append=points.mean(axis=1, keepdims=True)).std(axis=0)
    nudge, band = np.clip(np.median(jitter), 1e-5, 0.3), np.zeros((WIDTH, size))
    probed = points[:: -(-len(points) // 2)]
    for x in probed:
        for phase in range(min(size, PROBE_PERIOD)):
            chosen, step = np.arange(phase, size, PROBE_PERIOD), np.zeros(size)
            step[chosen] = nudge
            change = density(x - step)[1] / (2 * nudge)
            change = pad(change - density(x + step)[1] / (2 * nudge), size + PAD)
            band[:, chosen] += [change[chosen + j] for j in range(WIDTH)]
    return np.nan_to_num(band / len(probed), posinf=0, neginf=0)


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
