"""Move a kink or a step to another cell, under increments so heavy-tailed that a few do it all.

Otherwise a second one would have to grow there first, against the prior. So two increments change
places, each with its local precision, and the rest of the field follows as the frame would have it.
"""

import numpy as np

from pymc_mrf.field.moves.frames import refresh, weigh_rows
from pymc_mrf.field.moves.smoothing import accept_smoothing, spare_as_current
from pymc_mrf.field.moves.state import Chain, Frame
from pymc_mrf.field.moves.target import (
    contrast,
    current,
    deviation_from_centre,
    feasible,
    log_target,
)
from pymc_mrf.field.names import SMOOTHING
from pymc_mrf.mcmc.banded import WIDTH, add_scaled, colour, copy, pull_back
from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.hamiltonian import decide


@kernel
def _draw_pair(chain: Chain, t: int) -> tuple[int, int]:
    """Return an increment that is likely to be large, and one at a log-uniform distance.

    The chance of a pair is the same after the swap, which only reorders the local precisions.
    """
    target, local, totals = chain.target, current(chain).local, chain.work.force
    total = 0.0
    for i in range(totals.size):
        if target.quadratic.weight[t, i] > 0.0:
            total += 1.0 / np.sqrt(np.sqrt(local[target.patches.index[t, i]]))
        totals[i] = total
    first = int(np.searchsorted(totals, chain.rng.random() * total, side="right"))
    distance = int((totals.size / 8 + 1) ** chain.rng.random())
    return first, first + (distance if chain.rng.random() < 0.5 else -distance)


@kernel
def _covariance(chain: Chain, frame: Frame, t: int, i: int, out: np.ndarray) -> np.ndarray:
    """Return each cell's covariance with one increment, under the frame's Gaussian."""
    out[:] = 0.0
    for j in range(WIDTH):
        out[i + j] = chain.target.quadratic.rows[t, j, i]
    pull_back(frame.factor, out)
    colour(frame.factor, out)
    return out


@kernel
def _exchange(chain: Chain, frame: Frame, t: int, i: int, j: int) -> None:
    """Put in `chain.trial` the field nearest the chain's that has the two increments swapped."""
    rows, deviation = chain.target.quadratic.rows, deviation_from_centre(chain, frame, chain.x)
    gap = contrast(rows, t, j, deviation) - contrast(rows, t, i, deviation)
    with_i = _covariance(chain, frame, t, i, chain.work.velocity)
    with_j = _covariance(chain, frame, t, j, chain.work.normal)
    ii, ij = contrast(rows, t, i, with_i), contrast(rows, t, i, with_j)
    ji, jj = contrast(rows, t, j, with_i), contrast(rows, t, j, with_j)
    step = gap / (ii * jj - ij * ji)
    copy(chain.x, chain.trial)
    add_scaled(step * (jj + ij), with_i, chain.trial)
    add_scaled(-step * (ii + ji), with_j, chain.trial)


@kernel
def swap_move(chain: Chain) -> None:
    """Propose to swap two increments of the highest order. Each must be a patch of its own."""
    target, t = chain.target, chain.target.scaled - 1
    i, j = _draw_pair(chain, t)
    if not (0 <= j < target.linear.size and target.quadratic.weight[t, j] > 0.0):
        return
    old, new = current(chain), spare_as_current(chain)
    a, b = target.patches.index[t, i], target.patches.index[t, j]
    # The way back uses this same frame, so the swap undoes itself and keeps volumes.
    new.local[a] = new.local[b] = min(old.local[a], old.local[b])
    refresh(chain, new)
    _exchange(chain, new, t, i, j)
    new.local[a], new.local[b], new.log_det[0] = old.local[b], old.local[a], np.nan
    log_ratio = -np.inf
    if feasible(target, chain.trial, 0, chain.trial.size):
        weigh_rows(chain, old)
        weigh_rows(chain, new)
        log_ratio = log_target(chain, new, chain.trial, True) - log_target(
            chain, old, chain.x, True
        )
    if decide(chain, SMOOTHING, log_ratio)[0]:
        accept_smoothing(chain)
