"""A sweep, and the passage between the sampler's atoms and the block's variables."""

# The fields of a packed record can be set, unlike those of the tuple that describes it.
# mypy: disable-error-code="misc"

from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import inlined, kernel
from pymc_mrf.mixtures.moves.gibbs import allocate, renew
from pymc_mrf.mixtures.moves.jumps import jump, rescale
from pymc_mrf.mixtures.moves.likelihood import refresh
from pymc_mrf.mixtures.moves.state import (
    Atom,
    Mixture,
    atom_at,
    below,
    gamma,
    prior_atom,
    put,
)


class Variables(NamedTuple):
    """Views of the block's values in a point. A number is an array of one."""

    k: np.ndarray
    shares: np.ndarray
    """The masses of a finite mixture, or the sticks of a process."""
    means: np.ndarray
    sigmas: np.ndarray
    rate: np.ndarray
    concentration: np.ndarray
    occupied: np.ndarray


@kernel
def jump_and_allocate(m: Mixture, jumps: int) -> None:
    """Finish the sweep that `renew` began."""
    refresh(m)
    if m.rounded:
        rescale(m)
    jump(m, jumps)
    allocate(m)


@kernel
def adopt(m: Mixture, v: Variables) -> None:
    """Take the atoms from the variables, and draw the labels."""
    m.k, m.held = m.cap if m.is_process else v.k[0], 0
    left = 1.0
    for j in range(m.k):
        # The last stick of a process takes all that is left.
        mass = v.shares[j] if j < v.shares.size else np.inf
        if m.is_process:
            mass, left = -left * np.expm1(-mass), left * np.exp(-mass)
        put(m, j, Atom(max(mass, 1e-100), v.means[j], v.sigmas[j]))
    refresh(m)
    allocate(m)


@inlined
def _take_any(m: Mixture, left: int, chosen: int) -> int:
    """Remove an entry from the first `left` of `slot`, and return it."""
    j = m.slot[chosen]
    m.slot[chosen] = m.slot[left - 1]
    return j


@kernel
def _publish_finite(m: Mixture, v: Variables) -> None:
    """Shuffle the atoms, so that no chain keeps labels of its own, and draw the padding."""
    v.k[0], total = m.k, 0.0
    for j in range(m.k):
        m.slot[j] = j
        total += m.mass[j]
    factor = gamma(m, m.k * m.concentration) / total
    for place in range(m.k):
        j = _take_any(m, m.k - place, below(m, m.k - place))
        v.shares[place] = max(factor * m.mass[j], 1e-300)
        v.means[place], v.sigmas[place] = m.mean[j], m.sigma[j]
    for place in range(m.k, m.cap):
        v.shares[place], v.sigmas[place] = (
            m.rng.standard_exponential(),
            m.rng.standard_exponential(),
        )
        v.means[place] = m.rng.standard_normal()


@kernel
def _publish_process(m: Mixture, v: Variables) -> None:
    """Draw the whole random distribution given the clusters, in size-biased order.

    That is the order of stick-breaking. Stick j is minus the log of the part that it leaves.
    """
    left, weight, c = 0, m.work[0], m.concentration
    for j in range(m.k):
        if m.members[j] > 0.0:
            m.slot[left], weight[j] = j, gamma(m, m.members[j])
            left += 1
    log_rest = np.log(gamma(m, c + 1.0)) - m.rng.standard_exponential() / c
    for place in range(m.cap):
        clusters = 0.0
        for i in range(left):
            clusters += weight[m.slot[i]]
        # The clusters must all find a place, and leave the last one to the rest if they can.
        rest = np.exp(log_rest) if left else 1.0
        level = m.rng.random() * (clusters + rest * (left < m.cap - 1 - place))
        if level < clusters:
            chosen = 0
            while chosen < left - 1 and level >= weight[m.slot[chosen]]:
                chosen, level = chosen + 1, level - weight[m.slot[chosen]]
            j = _take_any(m, left, chosen)
            left -= 1
            atom = atom_at(m, j)
            after = np.log(max(clusters - weight[j], 1e-300) + rest) if left else log_rest
            stick = np.log(clusters + rest) - after
        else:
            atom, stick = prior_atom(m, 0.0), m.rng.standard_exponential() / c
            log_rest -= stick
            if left:
                stick = -np.log1p(rest * np.expm1(-stick) / (clusters + rest))
        v.means[place], v.sigmas[place] = atom.mean, atom.sigma
        if place < m.cap - 1:
            v.shares[place] = max(stick, 0.0)


@kernel
def publish(m: Mixture, v: Variables) -> None:
    v.rate[0], v.concentration[0], v.occupied[0] = m.rate, m.concentration, 0
    for j in range(m.k):
        v.occupied[0] += m.members[j] > 0.0
    if m.is_process:
        _publish_process(m, v)
    else:
        _publish_finite(m, v)


@kernel
def advance(m: Mixture, v: Variables, sweeps: int, jumps: int) -> None:
    """Advance a state whose labels and members are up to date, and leave them so."""
    for _ in range(sweeps):
        renew(m)
        jump_and_allocate(m, jumps)
    publish(m, v)


@kernel
def probe(m: Mixture) -> np.ndarray:
    """Return quantities that do not depend on the labels, for warm-up to judge the mixing by."""
    log_sigma = largest = occupied = 0.0
    for j in range(m.k):
        log_sigma += m.members[j] * np.log(m.sigma[j])
        largest = max(largest, m.members[j])
        occupied += m.members[j] > 0.0
    size = occupied if m.is_process else float(m.k)
    # Ties would be ranked in the order of time, which would look like autocorrelation.
    found = np.empty(4)
    found[0], found[1] = size + 0.1 * m.rng.random(), largest + 0.1 * m.rng.random()
    found[2], found[3] = m.rate, log_sigma
    return found
