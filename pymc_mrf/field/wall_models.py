"""How a frame stands in for the walls: a spring at each one, and folds if they apply."""

from typing import NamedTuple

import numpy as np

from pymc_mrf.field.contrasts import apply_padded, difference
from pymc_mrf.field.moves.state import Bounces, Folds, Target


class WallModel(NamedTuple):
    """The log density `pull * slack - weight * slack^2 / 2` at each wall."""

    weights: np.ndarray
    pull: np.ndarray
    folds: Folds

    @classmethod
    def springs(cls, weights: np.ndarray, pull: np.ndarray | None = None) -> "WallModel":
        vector, matrix = np.zeros(0), np.zeros((0, 0))
        no_folds = Folds(0, 1.0, vector, vector, vector, matrix, matrix, matrix)
        return cls(weights, np.zeros_like(weights) if pull is None else pull, no_folds)


def from_bounces(bounces: Bounces, weights: np.ndarray) -> WallModel:
    """Return springs for the walls that the target presses against.

    A wall that bears a force f keeps its slack near 1 / f. Unless the frame knows that, the
    trajectory rattles against it. `weights` are the springs under which the bounces were seen.
    """
    hits, impulse = bounces.total
    stiffness = (impulse / np.maximum(hits, 1)) ** 2 / (2 * np.pi)
    unaided = np.maximum(stiffness - weights, 0)
    return WallModel.springs(np.maximum((impulse / bounces.time) ** 2 - 2 * unaided, 0))


def foldable_order(target: Target) -> int:
    """Return the order of the walls if no term ties their slacks together, and otherwise 0."""
    if len(target.walls.rows) != 1 or target.unimodal or np.isfinite(target.patches.df):
        return 0
    order = int(np.flatnonzero(target.walls.rows[0].any(axis=-1))[-1])
    longer = target.quadratic.rows[:, order + 1 :].any() or target.soft.rows[:, order + 1 :].any()
    return 0 if longer else order


def folded(
    target: Target, widths: np.ndarray, points: np.ndarray, precisions: np.ndarray
) -> WallModel:
    """Return folds that suit the slacks at `points`, each drawn under its own precision."""
    walls, order = target.walls, foldable_order(target)
    used, precision = walls.weight[0] > 0, float(np.exp(np.log(precisions).mean()))
    slacks = (apply_padded(walls.rows, points) + walls.offset)[:, 0]
    slacks = np.where(used, np.maximum(slacks, 1e-14) * np.sqrt(precisions / precision)[:, None], 1)
    slack = slacks.mean(axis=0)
    inverse = used / slack
    skew = used * (np.log(slacks / slack).mean(axis=0) - 1)

    rows = np.where(used, walls.rows[0], difference(widths, order))
    lead = np.where(rows[order] == 0, 1, rows[order])
    recursion = np.array([used, -rows[order - 1], -rows[0] * (order - 1)]) / lead
    place = (np.cumsum(widths) - widths / 2) / widths.sum()
    shapes = np.array([place**power for power in range(order)])
    intensity = np.exp(points - points.max(axis=1, keepdims=True)).mean(axis=0)
    root = np.sqrt(intensity + 1e-3 * intensity.mean())
    fit = np.linalg.pinv((shapes * root).T) * root
    folds = Folds(order, precision, used * slack, inverse, skew, recursion, fit, shapes)

    # These match the mean and spread of the log of a half-normal slack, of an exponential one,
    # and of one far from its wall.
    stiffness = (target.quadratic.weight * target.quadratic.rows[:, order] ** 2).sum(axis=0)
    force = np.maximum(inverse - 0.57 * precision * stiffness / lead**2 * slack, 0)
    weights = 0.45 * inverse**2
    return WallModel(weights[None], (weights * slack + force)[None], folds)
