"""Jumps that add a small atom near the data, or take one away."""

import numpy as np

from pymc_mrf.mcmc.compiled import exp, inlined, kernel
from pymc_mrf.mixtures.moves.exchange import NONE, any_atom, exchange
from pymc_mrf.mixtures.moves.splits import merge
from pymc_mrf.mixtures.moves.state import (
    BIRTH,
    BUD,
    LOG_ROOT_TWO_PI,
    Atom,
    Mixture,
    atom_at,
    below,
    least_mass,
    log_mean_prior,
    log_sigma_prior,
    prior_atom,
    put,
)


@inlined
def _mass_scale(m: Mixture) -> float:
    return (2.0 + m.label.size) ** (0.5 * m.rng.random())


@kernel
def _newborn(m: Mixture, scale: float) -> Atom:
    atom = prior_atom(m, least_mass(m) + scale * m.rng.standard_exponential())
    if not m.rows:
        return atom
    level, low, high = m.rng.random(), 0, m.rows - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if m.appeal[1, middle] <= level else (low, middle)
    return Atom(atom.mass, m.centre[low] + atom.sigma * m.rng.standard_normal(), atom.sigma)


@kernel
def _log_newborn(m: Mixture, atom: Atom, scale: float) -> float:
    log_density = log_sigma_prior(m, atom.sigma) - (atom.mass - least_mass(m)) / scale
    if not m.rows:
        return log_density + log_mean_prior(m, atom.mean) - np.log(scale)
    centre, appeal, inverse, nearby = m.centre, m.appeal[0], 1.0 / atom.sigma, 0.0
    for i in range(centre.size):
        z = (centre[i] - atom.mean) * inverse
        nearby += appeal[i] * exp(-0.5 * z * z)
    return log_density + np.log(nearby * inverse / scale) - LOG_ROOT_TWO_PI


@kernel
def birth_or_death(m: Mixture) -> None:
    live, scale = m.k - m.held, _mass_scale(m)
    if m.rng.random() < 0.5:
        atom = _newborn(m, scale)
        put(m, m.k, atom)
        exchange(m, BIRTH, NONE, NONE, 1, -_log_newborn(m, atom, scale) - np.log(live + 1))
    elif live:
        j = any_atom(m)
        exchange(m, BIRTH, j, NONE, 0, _log_newborn(m, atom_at(m, j), scale) + np.log(live))


@kernel
def remainder(whole: Atom, bud: Atom) -> Atom:
    """Return the atom that merges with `bud` into `whole`. Its sigma is NaN if there is none."""
    mass = whole.mass - bud.mass
    shift = bud.mass * (whole.mean - bud.mean) / mass
    squares = whole.mass * whole.sigma**2 - bud.mass * (bud.sigma**2 + (bud.mean - whole.mean) ** 2)
    return Atom(mass, whole.mean + shift, np.sqrt(squares / mass - shift**2))


@inlined
def bud_jacobian(whole: Atom, rest: Atom) -> float:
    """Return the determinant of `remainder` in its first argument, with sigma on the log scale."""
    return (whole.mass * whole.sigma / (rest.mass * rest.sigma)) ** 2


@kernel
def bud_or_absorb(m: Mixture) -> None:
    """A birth or death that another atom makes up for, as when a broad one gives up an outlier."""
    live, scale = m.k - m.held, _mass_scale(m)
    if m.rng.random() < 0.5:
        if not live:
            return
        j, bud = any_atom(m), _newborn(m, scale)
        whole = atom_at(m, j)
        rest = remainder(whole, bud)
        if rest.mass > 0.0 and rest.sigma > 0.0:
            put(m, m.k, bud)
            put(m, m.k + 1, rest)
            log_ratio = np.log(bud_jacobian(whole, rest) / (live + 1)) - _log_newborn(m, bud, scale)
            exchange(m, BUD, j, NONE, 2, log_ratio)
    elif live > 1:
        a, b = any_atom(m), m.held + below(m, live - 1)
        b += b >= a
        bud, rest = atom_at(m, a), atom_at(m, b)
        whole = merge(bud, rest)[0]
        put(m, m.k, whole)
        log_ratio = np.log(bud_jacobian(whole, rest) / live) - _log_newborn(m, bud, scale)
        exchange(m, BUD, a, b, 1, -log_ratio)
