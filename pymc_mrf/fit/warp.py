"""Choose the axis on which a density is smooth: plain, or stretched around one place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

NODES = 64
MODES = 16
LOG_PRECISIONS = (3.0, 0.0, -3.0, -6.0, -9.0)
# Past this size the choice is clear, and Newton's method would need more steps.
LARGEST_N = 5000


@dataclass(frozen=True)
class Warp:
    """`asinh((x - origin) / scale)`: linear near `origin`, and logarithmic far from it."""

    origin: float
    scale: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.arcsinh((x - self.origin) / self.scale))

    def inverse(self, t: np.ndarray) -> np.ndarray:
        return np.asarray(self.origin + self.scale * np.sinh(t))


def reach(t: np.ndarray, weights: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the ends of the finite cells on the axis: past the data, or at a bound."""
    n = weights.sum()
    sd = np.sqrt(weights @ (t - weights @ t / n) ** 2 / n)
    margin = max(sd * (0.65 + 5 / np.sqrt(max(n, 1))), 0.1 * np.ptp(t))
    return np.where(np.isfinite(bounds), bounds, [t[0] - margin, t[-1] + margin])


def choose_warp(values: np.ndarray, weights: np.ndarray, support: tuple[float, float]) -> Warp:
    """Return the warp under which a small version of the default model has the most evidence."""
    warps, penalties = zip(*_candidates(values, weights, support), strict=True)
    if len(warps) == 1:
        return warps[0]
    return warps[np.argmax(_scores(warps, values, weights, support) - penalties)]


def _candidates(
    values: np.ndarray, weights: np.ndarray, support: tuple[float, float]
) -> Iterator[tuple[Warp, float]]:
    """Yield warps, each with the log evidence that it must gain over the plain axis."""
    known = [bound for bound in support if np.isfinite(bound)]
    span = np.ptp([values[0], values[-1], *known])
    yield Warp(values[0], 1e3 * span), 0.0
    if values[0] == values[-1]:
        return
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    spread = np.ptp(np.interp([0.25, 0.75], below, values)) or span
    for origin, power in product(known, range(-5, 2)):
        yield Warp(origin, spread * 3.0**power), 4.0
    for origin, power in product(np.interp(np.linspace(0, 1, 11), below, values), range(-2, 2)):
        # A narrow warp has more places at which to fit by chance.
        yield Warp(origin, spread * 3.0**power), 5.5 + 1.3 * (1 - power)


def _scores(
    warps: Sequence[Warp], values: np.ndarray, weights: np.ndarray, support: tuple[float, float]
) -> np.ndarray:
    weights = weights * min(1, LARGEST_N / weights.sum())
    counts, jacobians = zip(*(_on_nodes(w, values, weights, support) for w in warps), strict=True)
    return np.asarray(_log_evidence(np.array(counts)) + jacobians)


def _on_nodes(
    warp: Warp, values: np.ndarray, weights: np.ndarray, support: tuple[float, float]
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
def _basis() -> np.ndarray:
    """Return the slope, the parabola and the smoothest other modes, each of unit prior variance."""
    third = np.diff(np.eye(NODES), 3, axis=0) * (NODES / 8) ** 2.5
    _, stiffness, modes = np.linalg.svd(third, full_matrices=False)
    line = np.linspace(-1, 1, NODES)
    return np.vstack([5 * line, 10 * line**2, (modes / stiffness[:, None])[-MODES:]])


def _log_evidence(counts: np.ndarray) -> np.ndarray:
    """Return the Laplace approximation for each row of counts, summed over some precisions."""
    basis, n = _basis(), counts.sum(axis=1, keepdims=True)
    trapezoid = np.pad(np.ones(NODES - 2), 1, constant_values=0.5)
    coefficients, evidences = np.zeros((len(counts), len(basis))), []
    for stage, log_precision in enumerate(LOG_PRECISIONS):
        prior = np.concatenate([[1, 1], np.full(MODES, np.exp(log_precision))])
        for _ in range(4 if stage else 8):
            field = coefficients @ basis
            field -= field.max(axis=1, keepdims=True)
            p = np.exp(field) * trapezoid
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
    return np.asarray(np.logaddexp.reduce(evidences))
