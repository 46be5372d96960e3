"""Proposals that add or remove one of the sorted log levels.

Each fills `new` from the first k entries of `old`, and returns a position and the log of the
prior ratio times the Hastings ratio. A move and its reverse must be tried equally often.
"""

import numpy as np

from pymc_mrf.hidden.regions.counts import Regions, draw_level, log_level_prior
from pymc_mrf.mcmc.compiled import inlined, kernel

FROM_PRIOR = 0.25
"""The share of births that ignore the present levels."""
LEAST_SPREAD = 0.15
GAPS = (0.1, 0.6)
"""A split's gap is exponential, with either of these means."""


@kernel
def _spread(logs: np.ndarray, k: int) -> tuple[float, float]:
    total = squares = 0.0
    for j in range(k):
        total += logs[j]
        squares += logs[j] ** 2
    return total / k, np.sqrt(squares / k - (total / k) ** 2 + LEAST_SPREAD**2)


@kernel
def _birth_ratio(r: Regions, logs: np.ndarray, k: int, born: float) -> float:
    centre, sd = _spread(logs, k)
    near = np.exp(-0.5 * ((born - centre) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
    prior = log_level_prior(r, born)
    proposal = np.log(FROM_PRIOR * np.exp(prior) + (1 - FROM_PRIOR) * near)
    return r.log_prior[k + 1] - r.log_prior[k] + prior - proposal


@kernel
def _split_ratio(r: Regions, k: int, whole: float, lower: float, upper: float) -> float:
    gap = upper - lower
    proposal = np.log((np.exp(-gap / GAPS[0]) / GAPS[0] + np.exp(-gap / GAPS[1]) / GAPS[1]) / 2)
    prior = log_level_prior(r, lower) + log_level_prior(r, upper) - log_level_prior(r, whole)
    return r.log_prior[k + 1] - r.log_prior[k] + np.log(k + 1.0) + prior - proposal


@inlined
def insert(old: np.ndarray, count: int, place: int, value: float, new: np.ndarray) -> None:
    for j in range(count):
        new[j + (j >= place)] = old[j]
    new[place] = value


@inlined
def remove(old: np.ndarray, count: int, place: int, new: np.ndarray) -> None:
    for j in range(count - 1):
        new[j] = old[j + (j >= place)]


@inlined
def rank(values: np.ndarray, count: int, value: float) -> int:
    below = 0
    for j in range(count):
        below += values[j] < value
    return below


@kernel
def birth(r: Regions, old: np.ndarray, k: int, new: np.ndarray) -> tuple[int, float]:
    centre, sd = _spread(old, k)
    born = centre + sd * r.rng.standard_normal()
    if r.rng.random() < FROM_PRIOR:
        born = np.log(draw_level(r, 0.0, 0.0))
    place = rank(old, k, born)
    insert(old, k, place, born, new)
    return place, _birth_ratio(r, old, k, born)


@kernel
def death(r: Regions, old: np.ndarray, k: int, new: np.ndarray) -> tuple[int, float]:
    place = int(k * r.rng.random())
    remove(old, k, place, new)
    return place, -_birth_ratio(r, new, k - 1, old[place])


@kernel
def split(r: Regions, old: np.ndarray, k: int, place: int, share: float, new: np.ndarray) -> float:
    """Split a level, keeping the mean in which the lower part has this `share`."""
    gap = -GAPS[int(2 * r.rng.random())] * np.log(1.0 - r.rng.random())
    lower, upper = old[place] - (1 - share) * gap, old[place] + share * gap
    if (place > 0 and lower < old[place - 1]) or (place < k - 1 and upper > old[place + 1]):
        return -np.inf
    insert(old, k, place, lower, new)
    new[place + 1] = upper
    return _split_ratio(r, k, old[place], lower, upper)


@kernel
def merge(r: Regions, old: np.ndarray, k: int, place: int, share: float, new: np.ndarray) -> float:
    """Merge a level with the next, which undoes `split`."""
    remove(old, k, place, new)
    new[place] = share * old[place] + (1 - share) * old[place + 1]
    return -_split_ratio(r, k - 1, new[place], old[place], old[place + 1])
