"""Moves of the smoothing parameters: precision, centre, local precisions and noise.

Given the field, they are pinned by its fine wiggles, about which the data say nothing. So a
proposal carries the field along, holding its whitened coordinates still.
"""

import numpy as np

from pymc_mrf.field.moves.frames import lift, place, refresh, restore_level
from pymc_mrf.field.moves.state import Chain, Frame
from pymc_mrf.field.moves.target import (
    contrasts,
    current,
    deviation_from_centre,
    feasible,
    log_anchors,
    measure_outcomes,
    spare,
)
from pymc_mrf.field.names import SMOOTHING
from pymc_mrf.mcmc.banded import copy, dot
from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.hamiltonian import decide

PATCH_STEP = 2.0


@kernel
def patch_roughness(chain: Chain, frame: Frame, x: np.ndarray) -> np.ndarray:
    """Return each patch's weighted sum of squared contrasts, times the precision."""
    target, sums, values = chain.target, chain.work.patch_sums, chain.work.force
    weight, index = target.quadratic.weight, target.patches.index
    deviation = deviation_from_centre(chain, frame, x)
    sums[:] = 0.0
    for t in range(target.scaled):
        contrasts(target.quadratic.rows, t, deviation, values)
        for i in range(weight.shape[1]):
            sums[index[t, i]] += frame.precision[0] * weight[t, i] * values[i] ** 2
    return sums


@kernel
def draw_local_precisions(chain: Chain) -> None:
    frame, patches = current(chain), chain.target.patches
    roughness = patch_roughness(chain, frame, chain.x)
    for g in range(roughness.size):
        shape = (patches.df + patches.size[g]) / 2
        frame.local[g] = chain.rng.standard_gamma(shape) * 2 / (patches.df + roughness[g])
    frame.log_det[0] = np.nan


@kernel
def log_smoothing(chain: Chain, frame: Frame, x: np.ndarray) -> float:
    """Return the terms that the smoothing parameters enter, less the local precisions."""
    target, patches, values = chain.target, chain.target.patches, chain.work.force
    roughness = patch_roughness(chain, frame, x)
    total = log_anchors(target, frame, x, chain.work.gradient)
    for g in range(roughness.size):
        if np.isinf(patches.df):
            total -= roughness[g] / 2
        else:
            total -= (patches.df + patches.size[g]) / 2 * np.log1p(roughness[g] / patches.df)
    for t in range(target.scaled, len(target.quadratic.weight)):
        contrasts(target.quadratic.rows, t, deviation_from_centre(chain, frame, x), values)
        values *= values
        total -= dot(target.quadratic.weight[t], values) / 2
    return total


@kernel
def _log_carried(chain: Chain, frame: Frame, with_foreign: bool) -> float:
    """Place `chain.trial` at `work.z` in `frame`; return the log density of `work.z`."""
    frame.log_det[0] = np.nan
    refresh(chain, frame)
    value = place(chain, frame, with_foreign)
    return value if feasible(chain.target, chain.trial, 0, chain.trial.size) else -np.inf


@kernel
def propose_smoothing(chain: Chain, precision: float, carry: bool) -> float:
    """Propose `precision` and the spare frame's centre and fidelity, with the field in `trial`.

    Return the log ratio, without the foreign terms and the prior's normalising constant. If the
    field is not carried, the local precisions are integrated out, and must be drawn afresh.
    """
    old, new = current(chain), spare(chain)
    new.precision[0], new.log_det[0] = precision, np.nan
    copy(old.local, new.local)
    if not carry:
        copy(chain.x, chain.trial)
        log_ratio = log_smoothing(chain, new, chain.x) - log_smoothing(chain, old, chain.x)
        change = new.fidelity[0] - old.fidelity[0]
        if change != 0.0:
            log_ratio += change * measure_outcomes(chain.target.outcomes, chain.x)
        return log_ratio
    refresh(chain, old)
    before = lift(chain, old, False)
    log_ratio = _log_carried(chain, new, False) - before
    restore_level(chain, chain.trial)
    return log_ratio


@kernel
def accept_smoothing(chain: Chain) -> None:
    chain.active[0] = 1 - chain.active[0]
    copy(chain.trial, chain.x)


@kernel
def spare_as_current(chain: Chain) -> Frame:
    """Return the spare frame, with the current one's smoothing parameters."""
    old, new = current(chain), spare(chain)
    new.precision[0], new.fidelity[0], new.log_det[0] = old.precision[0], old.fidelity[0], np.nan
    copy(old.local, new.local)
    copy(old.centre, new.centre)
    copy(old.anchor_mean, new.anchor_mean)
    return new


@kernel
def patch_moves(chain: Chain) -> None:
    """Move the local precision of each patch of several cells, carrying the field."""
    patches = chain.target.patches
    if patches.size.max() < 2:
        return
    refresh(chain, current(chain))
    value = lift(chain, current(chain), True)
    for g in range(patches.size.size):
        if patches.size[g] < 2:
            continue
        old, new = current(chain), spare_as_current(chain)
        step = PATCH_STEP * chain.rng.standard_normal()
        new.local[g] *= np.exp(step)
        prior = (patches.df + patches.size[g]) * step - patches.df * (new.local[g] - old.local[g])
        proposed = _log_carried(chain, new, True)
        if decide(chain, SMOOTHING, proposed - value + prior / 2)[0]:
            accept_smoothing(chain)
            value = proposed
