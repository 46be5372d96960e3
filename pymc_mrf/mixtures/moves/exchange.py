"""The one acceptance test of every jump between sets of atoms, with the labels summed out.

Without labels to reallocate, a jump is judged by the density that it leads to and nothing else,
so it is accepted far more often than Richardson and Green's, and as readily for a large sample.
"""

# The fields of a packed record can be set, unlike those of the tuple that describes it.
# mypy: disable-error-code="misc"

import numpy as np

from pymc_mrf.mcmc.compiled import inlined, kernel
from pymc_mrf.mixtures.moves.likelihood import add, copy, fill, log_likelihood_ratio
from pymc_mrf.mixtures.moves.state import (
    Mixture,
    accepts,
    atom_at,
    below,
    log_atom_prior,
    log_count_ratio,
    put,
)

NONE = -1


@kernel
def _remove(m: Mixture, j: int) -> None:
    m.k -= 1
    put(m, j, atom_at(m, m.k))
    copy(m.density[j], m.density[m.k])


@kernel
def exchange(m: Mixture, kind: int, first: int, second: int, born: int, log_ratio: float) -> None:
    """Try to replace up to two atoms by the `born` ones that follow the first k.

    `log_ratio` is the proposal's part of the acceptance ratio.
    """
    m.tried[kind] += 1.0
    leaving = (max(first, second), min(first, second))
    log_ratio += log_count_ratio(m, m.k + born - (first != NONE) - (second != NONE))
    for j in range(m.k, m.k + born):
        log_ratio += log_atom_prior(m, j)
    for j in leaving:
        log_ratio -= 0.0 if j == NONE else log_atom_prior(m, j)
    if not -np.inf < log_ratio < np.inf:
        return
    copy(m.proposed, m.total)
    for j in leaving:
        if j != NONE:
            add(m.proposed, -1.0, m.density[j])
    for j in range(m.k, m.k + born):
        fill(m, j, m.mass[j], m.mean[j], m.sigma[j])
        add(m.proposed, 1.0, m.density[j])
    if accepts(m, log_ratio + log_likelihood_ratio(m)):
        m.accepted[kind] += 1.0
        copy(m.total, m.proposed)
        m.k += born
        for j in leaving:
            if j != NONE:
                _remove(m, j)


@inlined
def any_atom(m: Mixture) -> int:
    return m.held + below(m, m.k - m.held)
