"""Exact draws of the labels given the atoms, and of everything else given the labels."""

# The fields of a packed record can be set, unlike those of the tuple that describes it.
# mypy: disable-error-code="misc"

import numpy as np

from pymc_mrf.mcmc.compiled import inlined, kernel
from pymc_mrf.mixtures.moves.likelihood import sum_densities
from pymc_mrf.mixtures.moves.state import (
    FLOOR,
    Atom,
    Mixture,
    accepts,
    gamma,
    least_mass,
    prior_atom,
    put,
    set_rate,
)


@kernel
def allocate(m: Mixture) -> None:
    """Draw the label of each free value, and count each atom's members. Needs `refresh`."""
    sum_densities(m)
    rng, label, density, members, held, last = m.rng, m.label, m.density, m.members, m.held, m.k - 1
    members.fill(0.0)
    value = 0
    for i in range(m.rows):
        for _ in range(m.copies[i]):
            if label[value] >= held:
                rest, chosen = rng.random() * m.total[i], held
                for j in range(held, last):
                    rest -= density[j, i]
                    chosen += rest >= 0.0
                label[value] = chosen
            members[label[value]] += 1.0
            value += 1


@kernel
def truncated_normal(m: Mixture, z: float, half: float) -> float:
    """Draw a unit normal value within `half` of z, by rejection."""
    near, far = abs(z) - half, abs(z) + half
    peak = max(near, 0.0)
    while True:
        if half * far < 1.0:
            t = near + 2.0 * half * m.rng.random()
            fall = 0.5 * (t - peak) * (t + peak)
        elif near < 0.5:
            t, fall = m.rng.standard_normal(), 0.0
        else:
            step = m.rng.standard_exponential() / near
            t, fall = near + step, 0.5 * step * step
        if near <= t <= far and accepts(m, -fall):
            return t if z >= 0.0 else -t


@kernel
def _sum_residuals(m: Mixture) -> None:
    """Put each atom's sums of z and z^2 in `work`, drawing rounded values within their rows."""
    first, second, label = m.work[0], m.work[1], m.label
    m.work.fill(0.0)
    value = 0
    for i in range(m.rows):
        for _ in range(m.copies[i]):
            j = label[value]
            z = (m.centre[i] - m.mean[j]) / m.sigma[j]
            if m.blur[i] > 0.0:
                z = truncated_normal(m, z, m.blur[i] / m.sigma[j])
            first[j] += z
            second[j] += z * z
            value += 1


@kernel
def redraw_occupied(m: Mixture) -> int:
    """Redraw the occupied atoms and then the precisions' rate. Return how many atoms they are."""
    _sum_residuals(m)
    occupied, precisions = 0, 0.0
    for j in range(m.k):
        size, first, second, sigma = m.members[j], m.work[0, j], m.work[1, j], m.sigma[j]
        if size == 0.0:
            continue
        prior = (sigma / m.spread) ** 2
        pull = first + prior * (m.location - m.mean[j]) / sigma
        shift = pull / (size + prior) + m.rng.standard_normal() / np.sqrt(size + prior)
        squares = sigma**2 * max(second - shift * (2.0 * first - size * shift), 0.0)
        precision = gamma(m, m.shape + size / 2) / (m.rate + squares / 2)
        mass = gamma(m, size if m.is_process else size + m.concentration)
        put(m, j, Atom(mass, m.mean[j] + sigma * shift, precision**-0.5))
        occupied += 1
        precisions += precision
    shape, rate = m.hyperprior[0, 0], m.hyperprior[0, 1]
    if shape > 0.0:
        set_rate(m, gamma(m, shape + occupied * m.shape) / (rate + precisions))
    return occupied


@kernel
def drop_empty(m: Mixture) -> None:
    """Keep the occupied atoms, the held ones first, and count each row's free values."""
    kept, work = 0, m.work
    for light in (True, False):
        m.held = kept
        for j in range(m.k):
            if m.members[j] > 0.0 and (m.mass[j] <= least_mass(m)) == light:
                work[0, kept], work[1, kept], work[2, kept] = m.mass[j], m.mean[j], m.sigma[j]
                m.slot[j] = kept
                kept += 1
    for j in range(kept):
        put(m, j, Atom(work[0, j], work[1, j], work[2, j]))
    m.k, value = kept, 0
    label, slot, held = m.label, m.slot, m.held
    for i in range(m.rows):
        free = 0
        for _ in range(m.copies[i]):
            label[value] = slot[label[value]]
            free += label[value] >= held
            value += 1
        m.free[i] = free


@inlined
def _append(m: Mixture, mass: float) -> None:
    put(m, m.k, prior_atom(m, mass))
    m.k += 1


@kernel
def add_empty(m: Mixture) -> None:
    """Draw the empty atoms afresh, their number included."""
    if m.is_process:
        # Thin a Poisson process of intensity c exp(-J) / FLOOR down to c exp(-J) / J.
        expected = m.concentration * np.exp(-FLOOR) / FLOOR
        arrival = m.rng.standard_exponential()
        while arrival < expected and m.k < m.cap:
            mass = FLOOR + m.rng.standard_exponential()
            if m.rng.random() * mass < FLOOR:
                _append(m, mass)
            arrival += m.rng.standard_exponential()
    else:
        cdf = m.k_cdf[m.k]
        level = m.rng.random() * cdf[-1]
        while cdf[m.k] <= level and m.k < m.cap:
            _append(m, gamma(m, m.concentration))


@kernel
def redraw_concentration(m: Mixture, occupied: int) -> None:
    """Draw c given the number of clusters, through Escobar and West's auxiliary beta variate."""
    shape, rate, size = m.hyperprior[1, 0], m.hyperprior[1, 1], m.label.size
    if shape == 0.0:
        return
    if size:
        rate += np.log1p(gamma(m, float(size)) / gamma(m, m.concentration + 1.0))
        shape += occupied - 1.0
        shape += m.rng.random() * (shape + size * rate) < shape
    m.concentration = gamma(m, shape) / rate


@kernel
def renew(m: Mixture) -> None:
    """Given the labels, redraw the atoms and the hyperparameters."""
    occupied = redraw_occupied(m)
    redraw_concentration(m, occupied)
    drop_empty(m)
    add_empty(m)
