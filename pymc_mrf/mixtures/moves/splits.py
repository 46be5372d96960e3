"""Jumps that divide, join or reshape atoms, and keep their first two moments."""

from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import inlined, kernel
from pymc_mrf.mixtures.moves.exchange import NONE, exchange
from pymc_mrf.mixtures.moves.state import (
    LOG_ROOT_TWO_PI,
    RESHAPE,
    SPLIT,
    Atom,
    Mixture,
    atom_at,
    put,
)


class Division(NamedTuple):
    """How an atom is divided into two that keep its mass, mean and variance."""

    share: float
    """The first one's part of the mass."""
    gap: float
    """The square root of the part of the variance that lies between them, with a sign."""
    contrast: float
    """The log ratio of their standard deviations."""


@kernel
def split(whole: Atom, how: Division) -> tuple[Atom, Atom]:
    share, rest = how.share, 1.0 - how.share
    distance = how.gap * whole.sigma / np.sqrt(share * rest)
    ratio = np.exp(how.contrast)
    sigma = whole.sigma * np.sqrt((1.0 - how.gap**2) / (share * ratio**2 + rest))
    return (
        Atom(share * whole.mass, whole.mean - rest * distance, ratio * sigma),
        Atom(rest * whole.mass, whole.mean + share * distance, sigma),
    )


@kernel
def merge(first: Atom, second: Atom) -> tuple[Atom, Division]:
    mass, distance = first.mass + second.mass, second.mean - first.mean
    share, rest = first.mass / mass, second.mass / mass
    between = distance * np.sqrt(share * rest)
    sigma = np.sqrt(share * first.sigma**2 + rest * second.sigma**2 + between**2)
    how = Division(share, between / sigma, np.log(first.sigma / second.sigma))
    return Atom(mass, first.mean + rest * distance, sigma), how


@inlined
def jacobian(whole: Atom, how: Division) -> float:
    """Return the determinant of `split`, with every sigma on the log scale."""
    return whole.mass * whole.sigma / (np.sqrt(how.share * (1.0 - how.share)) * (1.0 - how.gap**2))


@inlined
def _live_mass(m: Mixture) -> float:
    total = 0.0
    for j in range(m.held, m.k):
        total += m.mass[j]
    return total


@inlined
def _pick_by_mass(m: Mixture) -> int:
    j, rest = m.held, m.rng.random() * _live_mass(m)
    while j < m.k - 1 and rest >= m.mass[j]:
        j, rest = j + 1, rest - m.mass[j]
    return j


@inlined
def _affinity(m: Mixture, a: int, b: int) -> float:
    variance = m.sigma[a] ** 2 + m.sigma[b] ** 2
    closeness = variance / (variance + 0.25 * (m.mean[a] - m.mean[b]) ** 2)
    return closeness**2 * np.sqrt(m.mass[a] * m.mass[b])


@kernel
def _affinities(m: Mixture, a: int, end: int, gone: int, also_gone: int) -> float:
    total = 0.0
    for b in range(m.held, end):
        if b != a and b != gone and b != also_gone:
            total += _affinity(m, a, b)
    return total


@kernel
def _pick_pair(m: Mixture) -> tuple[int, int]:
    """Pick an atom as a split would, and then a partner that is likely to be close and heavy."""
    a = b = _pick_by_mass(m)
    rest = m.rng.random() * _affinities(m, a, m.k, NONE, NONE)
    for j in range(m.held, m.k):
        if j != a and rest >= 0.0:
            b, rest = j, rest - _affinity(m, a, j)
    return (a, b) if m.mean[a] < m.mean[b] else (b, a)


@kernel
def _pair_chance(m: Mixture, a: int, b: int, gone: int, also_gone: int) -> float:
    """Return the chance that `_pick_pair` gives a and b, once they have replaced those gone."""
    end = m.k if gone == NONE else m.k + 2
    either = m.mass[a] / _affinities(m, a, end, gone, also_gone)
    either += m.mass[b] / _affinities(m, b, end, gone, also_gone)
    return _affinity(m, a, b) * either / _live_mass(m)


@inlined
def _put_halves(m: Mixture, whole: Atom, how: Division) -> None:
    first, second = split(whole, how)
    put(m, m.k, first)
    put(m, m.k + 1, second)


@kernel
def _log_split_ratio(
    m: Mixture, whole: Atom, how: Division, width: float, pair_chance: float
) -> float:
    """Return the proposal's part of a split's ratio. The share and the gap are uniform."""
    picked = whole.mass / _live_mass(m)
    log_contrast = -0.5 * (how.contrast / width) ** 2 - LOG_ROOT_TWO_PI
    return np.log(jacobian(whole, how) * pair_chance * width / picked) - log_contrast


@kernel
def split_or_merge(m: Mixture) -> None:
    # A large sample tolerates less contrast than the prior does.
    width = min((30.0 / (1.0 + m.label.size)) ** (0.25 * m.rng.random()), 1.0) / np.sqrt(
        2 * m.shape
    )
    if m.rng.random() < 0.5:
        if m.k == m.held:
            return
        j = _pick_by_mass(m)
        whole = atom_at(m, j)
        how = Division(m.rng.random(), m.rng.random(), width * m.rng.standard_normal())
        _put_halves(m, whole, how)
        chance = _pair_chance(m, m.k, m.k + 1, j, NONE)
        exchange(m, SPLIT, j, NONE, 2, _log_split_ratio(m, whole, how, width, chance))
    elif m.k - m.held > 1:
        a, b = _pick_pair(m)
        whole, how = merge(atom_at(m, a), atom_at(m, b))
        put(m, m.k, whole)
        chance = _pair_chance(m, a, b, NONE, NONE)
        exchange(m, SPLIT, a, b, 1, -_log_split_ratio(m, whole, how, width, chance))


@kernel
def reshape(m: Mixture) -> None:
    """Merge two atoms and split them a little differently, which follows the likelihood's ridge."""
    if m.k - m.held < 2:
        return
    a, b = _pick_pair(m)
    whole, old = merge(atom_at(m, a), atom_at(m, b))
    step = 0.5 * (1.0 + whole.mass) ** (-0.5 * m.rng.random())
    new = Division(
        old.share + step * m.rng.standard_normal(),
        old.gap + step * m.rng.standard_normal(),
        old.contrast + 2.0 * step * m.rng.standard_normal(),
    )
    if 0.0 < new.share < 1.0 and abs(new.gap) < 1.0:
        _put_halves(m, whole, new)
        ratio = _pair_chance(m, m.k, m.k + 1, a, b) / _pair_chance(m, a, b, NONE, NONE)
        exchange(m, RESHAPE, a, b, 2, np.log(ratio * jacobian(whole, new) / jacobian(whole, old)))
