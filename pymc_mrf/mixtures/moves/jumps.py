"""Random walks of the atoms, and the mix of all the jumps."""

import numpy as np

from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mixtures.moves.births import birth_or_death, bud_or_absorb
from pymc_mrf.mixtures.moves.exchange import NONE, any_atom, exchange
from pymc_mrf.mixtures.moves.likelihood import add, fill, log_likelihood_ratio, refresh
from pymc_mrf.mixtures.moves.splits import reshape, split_or_merge
from pymc_mrf.mixtures.moves.state import (
    BIRTH,
    BUD,
    NUDGE,
    RESCALE,
    RESHAPE,
    SPLIT,
    Atom,
    Mixture,
    accepts,
    put,
    set_rate,
)

NOISY_RESCALES = 0.1


@kernel
def nudge(m: Mixture) -> None:
    """Move one atom by a random walk, in steps of any size down to what all the data resolve."""
    if m.k == m.held:
        return
    j, step = any_atom(m), (1.0 + m.label.size) ** (-0.5 * m.rng.random())
    growth, stretch = step * m.rng.standard_normal(), 0.5 * step * m.rng.standard_normal()
    mean = m.mean[j] + m.sigma[j] * np.exp(stretch / 2) * step * m.rng.standard_normal()
    put(m, m.k, Atom(m.mass[j] * np.exp(growth), mean, m.sigma[j] * np.exp(stretch)))
    exchange(m, NUDGE, j, NONE, 1, growth)


@kernel
def rescale(m: Mixture) -> None:
    """Scale every sigma with their prior, which frees them where rounding or noise hides them."""
    shape, rate = m.hyperprior[0, 0], m.hyperprior[0, 1]
    if shape == 0.0 or m.held:
        return
    m.tried[RESCALE] += 1.0
    stretch = 3.0 * (1.0 + m.label.size) ** (-0.5 * m.rng.random()) * m.rng.standard_normal()
    factor = np.exp(stretch)
    m.proposed.fill(0.0)
    for j in range(m.k):
        fill(m, m.k, m.mass[j], m.mean[j], factor * m.sigma[j])
        add(m.proposed, 1.0, m.density[m.k])
    log_ratio = 2.0 * shape * stretch - rate * m.rate * (factor**2 - 1.0)
    if accepts(m, log_ratio + log_likelihood_ratio(m)):
        m.accepted[RESCALE] += 1.0
        for j in range(m.k):
            m.sigma[j] *= factor
        set_rate(m, m.rate * factor**2)
        refresh(m)


@kernel
def jump(m: Mixture, count: int) -> None:
    """Make jumps of random kinds, which keeps their sequence reversible. Needs `refresh`."""
    odds = m.odds
    for _ in range(count):
        level = m.rng.random()
        if m.noisy and m.rng.random() < NOISY_RESCALES:
            rescale(m)
        elif level < odds[BIRTH]:
            birth_or_death(m)
        elif level < odds[BUD]:
            bud_or_absorb(m)
        elif level < odds[SPLIT]:
            split_or_merge(m)
        elif level < odds[RESHAPE]:
            reshape(m)
        else:
            nudge(m)
