"""One sweep of a spatial mixture under Poisson counts.

Moves that take `current` return it too: the state's log likelihood, allocation summed out.
Those of the levels need `set_weights` first. Those of the weights need `set_levels`, and leave what
that returned out of `current`.
"""

from math import erf

import numpy as np

from pymc_mrf.hidden.regions.counts import (
    accept,
    impute,
    log_level_prior,
    pad_levels,
    pick,
    scale_likelihoods,
    update_given_allocation,
)
from pymc_mrf.hidden.regions.jumps import birth, death, insert, merge, rank, remove, split
from pymc_mrf.hidden.spatial.moves.fields import (
    copy,
    move_fields,
    redraw_common_field,
    redraw_common_shift,
)
from pymc_mrf.hidden.spatial.moves.state import Mixture, draw_field, find_means, mix, set_weights
from pymc_mrf.mcmc.compiled import inlined, kernel

MOVES = ("fields", "field", "shift", "psi", "cuts", "levels", "jump")
FIELDS, FIELD, SHIFT, PSI, CUTS, LEVELS, JUMP = range(len(MOVES))
ROUNDS = 3
"""The cheap moves are made this often for each trajectory."""


@kernel
def set_levels(s: Mixture, logs: np.ndarray, k: int) -> float:
    rows, w = s.regions.rows, s.work
    return scale_likelihoods(rows.cases, rows.expected, logs[:k], w.spare, w.likelihood)


@kernel
def reweigh(s: Mixture, fields: np.ndarray, cuts: np.ndarray, k: int, psi: float) -> float:
    set_weights(s, fields, cuts, k, psi)
    return mix(s.work, k)


@inlined
def _step(rng: np.random.Generator) -> float:
    """Return a symmetric step of any size from 0.03 to 1, so that none needs tuning."""
    return np.exp(-3.5 * rng.random()) * rng.standard_normal()


@inlined
def _in_order(values: np.ndarray, count: int) -> bool:
    ordered = True
    for j in range(1, count):
        ordered &= values[j - 1] <= values[j]
    return ordered


@kernel
def move_psi(s: Mixture, current: float) -> float:
    r, (lower, upper) = s.regions, s.psi_bounds
    psi = s.psi[0] + (upper - lower) * _step(r.rng) / 2
    if not lower < psi < upper:
        return current
    value = reweigh(s, s.fields, s.cuts, r.k[0], psi)
    if not accept(value - current, r.rng):
        return current
    s.psi[0] = psi
    return value


@kernel
def move_cut(s: Mixture, j: int, current: float) -> float:
    r, cuts = s.regions, s.work.new_cuts
    copy(s.cuts, cuts)
    cuts[j] += _step(r.rng)
    if not _in_order(cuts, r.k[0] - 1):
        return current
    value = reweigh(s, s.fields, cuts, r.k[0], s.psi[0])
    if not accept(value - current + (s.cuts[j] ** 2 - cuts[j] ** 2) / 2, r.rng):
        return current
    s.cuts[j] = cuts[j]
    return value


@kernel
def move_level(s: Mixture, j: int, current: float) -> float:
    r, old, new = s.regions, s.work.logs[0], s.work.logs[1]
    copy(old, new)
    new[j] += _step(r.rng) / 2
    if not _in_order(new, r.k[0]):
        return current
    value = set_levels(s, new, r.k[0]) + mix(s.work, r.k[0])
    ratio = value - current + log_level_prior(r, new[j]) - log_level_prior(r, old[j])
    if not accept(ratio, r.rng):
        return current
    old[j] = new[j]
    return value


@kernel
def move_one_field(s: Mixture, j: int, whole: bool, current: float) -> float:
    """Shift field j or, if `whole`, turn it towards a prior draw.

    A rare level's field is free to move far, which trajectories tuned to the others do not allow.
    """
    r, prior, field, old = s.regions, s.prior, s.fields[j], s.work.new_fields[0]
    copy(field, old)
    step, ratio = _step(r.rng), 0.0
    if whole:
        draw_field(prior, field, r.rng)
        kept, fresh = np.cos(step), np.sin(step)
        for i in range(field.size):
            field[i] = kept * old[i] + fresh * field[i]
    else:
        find_means(prior, field)
        ratio = -step * (prior.means.sum() + prior.means.size * step / 2) / prior.mean_sd**2
        for i in range(field.size):
            field[i] += step
    value = reweigh(s, s.fields, s.cuts, r.k[0], s.psi[0])
    if accept(ratio + value - current, r.rng):
        return value
    copy(old, field)
    return current


@kernel
def _lower_share(cuts: np.ndarray, count: int, j: int) -> float:
    """Return the prior share of the levels on either side of cut j that the lower one has."""
    low = erf(cuts[j - 1] / np.sqrt(2)) if j else -1.0
    high = erf(cuts[j + 1] / np.sqrt(2)) if j < count - 1 else 1.0
    return (erf(cuts[j] / np.sqrt(2)) - low + 1e-9) / (high - low + 2e-9)


@kernel
def _propose_cut(s: Mixture, grows: bool) -> float:
    """Split a level at a cut drawn from its prior, or merge the two levels beside a cut."""
    r, w = s.regions, s.work
    k, cuts = r.k[0], w.new_cuts
    if grows:
        cut = r.rng.standard_normal()
        place = rank(s.cuts, k - 1, cut)
        insert(s.cuts, k - 1, place, cut, cuts)
        return split(r, w.logs[0], k, place, _lower_share(cuts, k, place), w.logs[1])
    place = int((k - 1) * r.rng.random())
    remove(s.cuts, k - 1, place, cuts)
    return merge(r, w.logs[0], k, place, _lower_share(s.cuts, k - 1, place), w.logs[1])


@kernel
def _propose_field(s: Mixture, grows: bool) -> float:
    """Add a level with a field drawn from its prior, or remove a level and its field."""
    r, w = s.regions, s.work
    k = r.k[0]
    if grows:
        place, ratio = birth(r, w.logs[0], k, w.logs[1])
        for j in range(k):
            copy(s.fields[j], w.new_fields[j + (j >= place)])
        draw_field(s.prior, w.new_fields[place], r.rng)
        return ratio
    place, ratio = death(r, w.logs[0], k, w.logs[1])
    for j in range(k - 1):
        copy(s.fields[j + (j >= place)], w.new_fields[j])
    return ratio


@kernel
def jump(s: Mixture, current: float) -> float:
    r, w = s.regions, s.work
    grows = r.rng.random() < 0.5
    k = r.k[0] + (1 if grows else -1)
    if r.log_prior[k] == -np.inf:
        return current
    s.jumps[0] += 1
    ratio = _propose_cut(s, grows) if s.grouped else _propose_field(s, grows)
    if ratio == -np.inf:
        return current
    fields = s.fields if s.grouped else w.new_fields
    value = set_levels(s, w.logs[1], k) + reweigh(s, fields, w.new_cuts, k, s.psi[0])
    if not accept(ratio + value - current, r.rng):
        return current
    s.jumps[1] += 1
    r.k[0] = k
    copy(w.logs[1], w.logs[0])
    if s.grouped:
        copy(w.new_cuts[: k - 1], s.cuts)
    else:
        for j in range(k):
            copy(fields[j], s.fields[j])
    return value


@kernel
def _move_scalars(s: Mixture) -> None:
    r = s.regions
    if s.moves[SHIFT]:
        if s.grouped:
            redraw_common_shift(s)
        else:
            redraw_common_field(s)
    k, logs = r.k[0], s.work.logs[0]
    current = set_levels(s, logs, k) + reweigh(s, s.fields, s.cuts, k, s.psi[0])
    for j in range(k * s.moves[LEVELS]):
        current = move_level(s, j, current)
    scale = set_levels(s, logs, k)
    current -= scale
    for j in range(k):
        if s.moves[FIELD] and not s.grouped:
            current = move_one_field(s, j, r.rng.random() < 0.3, current)
        if s.moves[CUTS] and s.grouped and j:
            current = move_cut(s, j - 1, current)
    for _ in range(2 * s.moves[PSI] * (s.psi_bounds.size > 0)):
        current = move_psi(s, current)
    current += scale
    for _ in range(4 * s.moves[JUMP]):
        current = jump(s, current)


@kernel
def _allocate(s: Mixture) -> None:
    r, w = s.regions, s.work
    k, chances, weights, likelihood = r.k[0], w.chances, w.weights, w.likelihood
    set_levels(s, w.logs[0], k)
    reweigh(s, s.fields, s.cuts, k, s.psi[0])
    for i in range(r.allocation.size):
        for j in range(k):
            chances[j] = weights[j, i] * likelihood[j, i]
        r.allocation[i] = pick(chances, k, w.mixed[i], r.rng)
    for j in range(k):
        r.levels[j] = np.exp(w.logs[0, j])


@kernel
def sweep(s: Mixture, count: int) -> None:
    r, logs = s.regions, s.work.logs[0]
    impute(r)
    for _ in range(count):
        if s.moves[LEVELS]:
            update_given_allocation(r, True)
        for j in range(r.k[0]):
            logs[j] = np.log(r.levels[j])
        if s.moves[FIELDS]:
            set_levels(s, logs, r.k[0])
            move_fields(s)
        for _ in range(ROUNDS):
            _move_scalars(s)
        _allocate(s)


@kernel
def pad(s: Mixture) -> None:
    """Redraw the entries that are not in use, from their own priors."""
    r = s.regions
    pad_levels(r)
    for j in range(r.k[0], len(s.fields)):
        draw_field(s.prior, s.fields[j], r.rng)
    for j in range(r.k[0] - 1, s.cuts.size):
        s.cuts[j] = r.rng.standard_normal()
