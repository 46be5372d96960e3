"""Sketch a density with a small version of the default model, by Laplace's approximation.

The sketch gives the axis on which the density is smooth, and the simple shape that it is near.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax, xlogy

from pymc_mrf.fit.records import Bounds
from pymc_mrf.fit.warp import Warp, candidate_warps, reach

NODES, MODES = 64, 16
HELD = 20.0
# The log precisions of the slope, the parabola and the other modes.
FLAT, STRAIGHT = (HELD, HELD, HELD), (0, HELD, HELD)
CURVED = [(0, 0, rest) for rest in (3, 0, -3, -6, -9)]
POWERS = (0, 0.5, 1, 2, 4)
# A density is drawn down to zero at a bound only if that is more likely than this.
LEAST_VANISHING = 0.6
# Past this size the choice is clear, and Newton's method would need more steps.
LARGEST_N = 5000


class Sketch(NamedTuple):
    axis: Warp
    powers: Sequence[float] = (0, 0)
    """Near each bound, the density goes as the distance to this power."""
    flat: float = 0.0
    """The probability that it is otherwise constant, as a uniform or a beta is."""
    straight: float = 0.0
    """The probability that its log is otherwise straight, as an exponential's or a gamma's is."""


def sketch(
    values: np.ndarray, weights: np.ndarray, support: Bounds, may_vanish: Sequence[bool]
) -> Sketch:
    """Return the axis with the most evidence and, if it is the plain one, its average shape."""
    weights = weights * min(1, LARGEST_N / weights.sum())
    (plain, *warps), (_, *handicaps) = zip(*candidate_warps(values, weights, support), strict=True)
    if not warps:
        return Sketch(plain)
    choices = (POWERS if may else [0.0] for may in np.isfinite(support) & may_vanish)
    powers = np.array(list(product(*choices)))
    shapes = _weigh_shapes(plain, powers, values, weights, support)
    counts, jacobians = zip(*(_on_nodes(w, values, weights, support) for w in warps), strict=True)
    evidence = _log_evidence(np.array(counts), _hats().sum(axis=0), CURVED)
    scores = logsumexp(evidence, axis=0) + jacobians - handicaps
    if scores.max() > logsumexp(shapes):
        return Sketch(warps[scores.argmax()])
    chances = softmax(shapes)
    of_powers = chances.sum(axis=0)
    vanishes = of_powers @ (powers > 0) > LEAST_VANISHING
    return Sketch(plain, vanishes * (of_powers @ powers), chances[0].sum(), chances[1].sum())


def log_vanishing(x: np.ndarray, powers: np.ndarray, support: Bounds) -> np.ndarray:
    """Return the log of the distances from `x` to the bounds, raised to `powers` and multiplied."""
    distances = np.where(np.isfinite(support), np.abs(x[:, None] - support), 1)
    return np.asarray(xlogy(powers[..., None, :], distances).sum(axis=-1))


def _weigh_shapes(
    plain: Warp, powers: np.ndarray, values: np.ndarray, weights: np.ndarray, support: Bounds
) -> np.ndarray:
    """Return log weights for each pair of `powers` (column): flat, straight, and then curved."""
    counts, jacobian = _on_nodes(plain, values, weights, support)
    first, last = reach(plain(values), weights, plain(np.array(support)))
    edges = np.linspace(first, last, len(_hats()) + 1)
    fine = log_vanishing(plain.inverse((edges[:-1] + edges[1:]) / 2), powers, support)
    top = fine.max(axis=1, keepdims=True)
    areas = np.exp(fine - top) @ _hats()
    evidence = _log_evidence(np.tile(counts, (len(powers), 1)), areas, [FLAT, STRAIGHT, *CURVED])
    evidence += jacobian + (log_vanishing(values, powers, support) - top) @ weights
    # The priors were tuned. A few values that keep away from a bound say little about it.
    evidence -= 60 / weights.sum() * (powers > 0).sum(axis=1) + (powers == 0.5).any(axis=1) / 2
    evidence[:2] -= 2 * powers.any(axis=1)
    bounds = np.isfinite(support).sum()
    evidence[0] -= 1 if bounds == 2 else np.inf
    evidence[1] -= 0 if bounds else np.inf
    return evidence


def _on_nodes(
    warp: Warp, values: np.ndarray, weights: np.ndarray, support: Bounds
) -> tuple[np.ndarray, float]:
    """Return the data shared between equally spaced nodes, and the log Jacobian."""
    t = warp(values)
    first, last = reach(t, weights, warp(np.array(support)))
    step = (last - first) / (NODES - 1)
    place = (t - first) / step
    node = np.clip(place.astype(int), 0, NODES - 2)
    above = weights * (place - node)
    counts = np.bincount(node, weights - above, NODES) + np.bincount(node + 1, above, NODES)
    return counts, -weights @ np.log(step * np.hypot(values - warp.origin, warp.scale))


@cache
def _hats() -> np.ndarray:
    """Return the area that each node (column) has in each quarter of a step between nodes."""
    quarters = (np.arange(4 * (NODES - 1)) + 0.5) / 4
    return np.asarray(np.maximum(1 - np.abs(quarters[:, None] - np.arange(NODES)), 0) / 4)


@cache
def _basis() -> np.ndarray:
    """Return the slope, the parabola and the smoothest other modes, each of unit prior variance."""
    third = np.diff(np.eye(NODES), 3, axis=0) * (NODES / 8) ** 2.5
    _, stiffness, modes = np.linalg.svd(third, full_matrices=False)
    line = np.linspace(-1, 1, NODES)
    return np.vstack([5 * line, 10 * line**2, (modes / stiffness[:, None])[-MODES:]])


def _log_evidence(
    counts: np.ndarray, areas: np.ndarray, priors: Sequence[Sequence[float]]
) -> np.ndarray:
    """Return the log evidence of each row of counts (column) under priors that grow looser."""
    basis, n = _basis(), counts.sum(axis=1, keepdims=True)
    coefficients, evidences = np.zeros((len(counts), len(basis))), []
    for log_precisions in priors:
        prior = np.exp(np.repeat(log_precisions, [1, 1, MODES]))
        # Once the parabola is found, each fit starts near its end.
        for _ in range(4 if log_precisions in CURVED[1:] else 8):
            field = coefficients @ basis
            field -= field.max(axis=1, keepdims=True)
            p = np.exp(field) * areas
            log_total = np.log(p.sum(axis=1, keepdims=True))
            p /= np.exp(log_total)
            mean = p @ basis.T
            spread = (basis * p[:, None]) @ basis.T - mean[..., None] * mean[:, None]
            hessian = n[..., None] * spread + np.diag(prior)
            value = np.sum(counts * (field - log_total), axis=1) - coefficients**2 @ prior / 2
            slope = counts @ basis.T - n * mean - prior * coefficients
            step = np.linalg.solve(hessian, slope[..., None])[..., 0]
            # No node's mass may grow by more than a few times the total.
            growth = np.max(
                step @ basis - np.sum(step * mean, 1, keepdims=True) + np.log(p + 1e-300) / 4,
                axis=1,
            )
            coefficients += step / np.maximum(growth, 1)[:, None]
        evidences.append(value + (np.log(prior).sum() - np.linalg.slogdet(hessian)[1]) / 2)
    return np.array(evidences)
