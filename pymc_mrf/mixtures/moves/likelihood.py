"""The likelihood of the rows, with the labels of their values summed out."""

import numpy as np

from pymc_mrf.mcmc.compiled import exp, inlined, kernel
from pymc_mrf.mixtures.moves.special import log, mean_density
from pymc_mrf.mixtures.moves.state import Mixture

# A row's total is updated by subtraction, which would lose its digits in a larger fall. Refusing
# such a rise as well keeps the moves reversible.
LARGEST_CHANGE = 1e9
TINY_TOTAL = 1e-150


@kernel
def fill(m: Mixture, j: int, mass: float, mean: float, sigma: float) -> None:
    """Set row j of `density` to an atom's share of each total."""
    out, centre, blur, lift = m.density[j], m.centre, m.blur, m.lift
    inverse = 1.0 / sigma
    height = mass * inverse
    for i in range(m.rounded):
        out[i] = height * mean_density((centre[i] - mean) * inverse, blur[i] * inverse, lift[i])
    rest = slice(m.rounded, out.size)
    out, centre, blur, lift = out[rest], centre[rest], blur[rest], lift[rest]
    if not m.noisy:
        for i in range(out.size):
            z = (centre[i] - mean) * inverse
            out[i] = height * exp(lift[i] - 0.5 * z * z)
    else:
        for i in range(out.size):
            precision = 1.0 / (sigma * sigma + blur[i])
            fall = 0.5 * (centre[i] - mean) ** 2 * precision
            out[i] = mass * np.sqrt(precision) * exp(lift[i] - fall)


@inlined
def add(target: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(target.size):
        target[i] += factor * values[i]


@inlined
def copy(target: np.ndarray, values: np.ndarray) -> None:
    """Several times faster than assigning to a slice, in running and in compiling."""
    for i in range(target.size):
        target[i] = values[i]


@kernel
def sum_densities(m: Mixture) -> None:
    m.total.fill(0.0)
    for j in range(m.held, m.k):
        add(m.total, 1.0, m.density[j])


@kernel
def refresh(m: Mixture) -> None:
    """Work out the densities and totals of the atoms that are not held."""
    m.lift.fill(0.0)
    for _ in range(2):
        for j in range(m.held, m.k):
            fill(m, j, m.mass[j], m.mean[j], m.sigma[j])
        sum_densities(m)
        total, underflows = m.total, 0
        for i in range(total.size):
            underflows += total[i] < TINY_TOTAL
        if not underflows:
            return
        for i in range(total.size):
            if total[i] < TINY_TOTAL:
                m.lift[i] = _least_fall(m, i)


@kernel
def _least_fall(m: Mixture, i: int) -> float:
    half, variance = (m.blur[i], 0.0) if i < m.rounded else (0.0, m.blur[i])
    least = np.inf
    for j in range(m.held, m.k):
        gap = max(abs(m.centre[i] - m.mean[j]) - half, 0.0)
        least = min(least, 0.5 * gap * gap / (m.sigma[j] ** 2 + variance))
    return least


@kernel
def log_likelihood(m: Mixture) -> float:
    """Of the free values, up to a constant."""
    result, total, free, lift = 0.0, m.total, m.free, m.lift
    for i in range(m.rows):
        result += free[i] * (log(total[i]) - lift[i])
    return result


@kernel
def log_likelihood_ratio(m: Mixture) -> float:
    """Compare the `proposed` totals with the current ones."""
    proposed, total, free = m.proposed, m.total, m.free
    result = 0.0
    for i in range(total.size):
        ratio = proposed[i] / total[i]
        moderate = (ratio > 1 / LARGEST_CHANGE) & (ratio < LARGEST_CHANGE)
        term = free[i] * log(ratio) if moderate else -np.inf
        result += term if free[i] > 0.0 else 0.0
    return result
