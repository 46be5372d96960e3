"""One trajectory for a field, its precision and the raw coordinates together.

The `position` is the field's coordinates on a `Chart`, then the raw ones, of which the log
precision may be one. It is whitened as `position = centre + z @ root`.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.field.continuous.moves.joint import Joint, log_joint, set_raw, set_theta
from pymc_mrf.field.moves.frames import restore_level
from pymc_mrf.field.moves.smoothing import patch_roughness
from pymc_mrf.field.moves.state import Chain
from pymc_mrf.field.moves.target import current, feasible, log_target
from pymc_mrf.field.names import SEGMENT
from pymc_mrf.mcmc.banded import Factor, add_scaled, copy, dot
from pymc_mrf.mcmc.compiled import Foreign, exp, kernel
from pymc_mrf.mcmc.hamiltonian import arrive, decide, depart, drift, rotate, whole_move

KINK_MOVES, KINK_STEP = 12, 1.5
LONGEST_STEP = 1.0
"""Longer ones pass on average, but leave the chain stuck in a skewed cell's tail."""


class Chart(NamedTuple):
    """The field is `origin + amounts @ basis`, at any level, and `inverse` gives the amounts back.

    The first amounts are the slacks of walls, each `knee * log(1 + exp(coordinate))`. Any other is
    `typical / s + coordinate / sqrt(s)`, where `s` is its precision given the data: one at
    `precision`, with this `share` from the prior.
    """

    origin: np.ndarray
    basis: np.ndarray
    inverse: np.ndarray
    knees: np.ndarray
    """Below its knee the prior rules a slack, on the log scale. Above it the data do."""
    units: np.ndarray
    """Turn slacks into kinks, which mean the same on cells of any width."""
    typical: np.ndarray
    share: np.ndarray
    precision: float


class Spot(NamedTuple):
    position: np.ndarray
    value: np.ndarray
    """The log density, or NaN while it is out of date."""
    gradient: np.ndarray


class Flight(NamedTuple):
    z: np.ndarray
    momentum: np.ndarray
    gradient: np.ndarray
    amounts: np.ndarray
    rates: np.ndarray
    """Of each amount, in its coordinate."""


class Charted(NamedTuple):
    field: Chain
    joint: Joint
    buffers: Foreign
    chart: Chart
    learned: int
    """Where the log precision is in the position, or -1 if the chart's holds throughout."""
    log_z_slope: float
    centre: np.ndarray
    root: np.ndarray
    whitener: np.ndarray
    """The inverse of `root`."""
    factor: Factor
    """The identity, since the gradient is whitened already."""
    here: Spot
    ahead: Spot
    work: Flight
    tuning: np.ndarray
    tally: np.ndarray
    rng: np.random.Generator


@kernel
def _add_rows(weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for a in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            out[i] += weights[a] * rows[a, i]


@kernel
def _log_field(chain: Chain, precision: float) -> tuple[float, float]:
    """Return the field's own terms at `trial`, and their derivative in the log precision.

    The local precisions are integrated out, which leaves the gradient that of their means.
    """
    frame, patches, weight = current(chain), chain.target.patches, chain.target.quadratic.weight
    frame.precision[0] = precision
    roughness, local, df = patch_roughness(chain, frame, chain.trial), frame.local, patches.df
    total = 0.0
    for g in range(roughness.size if np.isfinite(df) else 0):
        local[g] = (df + patches.size[g]) / (df + roughness[g])
        total += local[g] * roughness[g] - (df + patches.size[g]) * np.log1p(roughness[g] / df)
    weights, index = frame.weights, patches.index
    for t in range(chain.target.scaled):
        for i in range(weight.shape[1]):
            weights[t, i] = weight[t, i] * precision * local[index[t, i]]
    return total / 2 + log_target(chain, frame, chain.trial, False), -dot(local, roughness) / 2


@kernel
def _place(chart: Chart, position: np.ndarray, ratio: float, work: Flight, x: np.ndarray) -> float:
    """Put in `x` the field at `ratio` times the chart's precision; return the log Jacobian."""
    amounts, rates, share, typical = work.amounts, work.rates, chart.share, chart.typical
    for j in range(amounts.size):
        rates[j] = 1.0 / np.sqrt(1.0 - share[j] + ratio * share[j])
        amounts[j] = (typical[j] * rates[j] + position[j]) * rates[j]
    log_jacobian = 0.0
    for j in range(chart.knees.size):
        small = exp(-abs(position[j]))
        excess = np.log1p(small)
        amounts[j] = chart.knees[j] * (max(position[j], 0.0) + excess)
        rates[j] = chart.knees[j] * (1.0 if position[j] > 0.0 else small) / (1.0 + small)
        log_jacobian += min(position[j], 0.0) - excess
    for j in range(chart.knees.size, amounts.size):
        log_jacobian += np.log(rates[j])
    copy(chart.origin, x)
    _add_rows(amounts, chart.basis, x)
    return log_jacobian


@kernel
def log_charted(charted: Charted) -> float:
    """Fill in the spot `ahead` from its position, leaving the field in `trial` and `raw` set."""
    chain, chart, work, buffers = charted.field, charted.chart, charted.work, charted.buffers
    position, gradient, size = charted.ahead.position, charted.ahead.gradient, work.amounts.size
    learned = charted.learned
    precision = np.exp(position[learned]) if learned >= 0 else chart.precision
    ratio = precision / chart.precision
    total = _place(chart, position, ratio, work, chain.trial)
    copy(chain.trial[: size + 1], buffers.x)
    copy(position[size:], charted.joint.raw)
    log_joint(charted.joint, buffers, True)
    own, on_precision = _log_field(chain, precision)
    total += own + buffers.value[0]

    add_scaled(1.0, buffers.gradient, chain.work.gradient)
    for j in range(size):
        force, rate = dot(chart.basis[j], chain.work.gradient), work.rates[j]
        gradient[j] = force * rate
        shrinking = force * (work.amounts[j] - position[j] * rate / 2) + 0.5
        on_precision -= ratio * chart.share[j] * rate**2 * shrinking
    for j in range(chart.knees.size):
        gradient[j] += 1.0 - work.rates[j] / chart.knees[j]
    copy(charted.joint.raw_gradient, gradient[size:])
    if learned >= 0:
        total -= charted.log_z_slope * position[learned]
        gradient[learned] += on_precision - charted.log_z_slope
    charted.ahead.value[0] = total
    return total


@kernel
def replace_by_gradients(charted: Charted, positions: np.ndarray) -> None:
    """A position of no density gets NaN."""
    for position in positions:
        copy(position, charted.ahead.position)
        if np.isfinite(log_charted(charted)):
            copy(charted.ahead.gradient, position)
        else:
            position[:] = np.nan


@kernel
def _whiten_gradient(charted: Charted, spot: Spot) -> float:
    gradient = charted.work.gradient
    for a in range(spot.gradient.size):
        gradient[a] = dot(spot.gradient, charted.root[a])
    return spot.value[0]


@kernel
def _stay_ahead(charted: Charted) -> None:
    copy(charted.ahead.position, charted.here.position)
    copy(charted.ahead.gradient, charted.here.gradient)
    charted.here.value[0] = charted.ahead.value[0]


@depart.register(Charted)
def _depart(charted: Charted, frame: Charted) -> float:
    position, z = charted.ahead.position, charted.work.z
    copy(charted.here.position, position)
    # Terms left to PyTensor may read variables that have moved since.
    if np.isnan(charted.here.value[0]) or charted.joint.rest.address:
        log_charted(charted)
        _stay_ahead(charted)
    add_scaled(-1.0, charted.centre, position)
    z[:] = 0.0
    _add_rows(position, charted.whitener, z)
    return _whiten_gradient(charted, charted.here)


@drift.register(Charted)
def _drift(charted: Charted, frame: Charted, angle: float, is_last: bool) -> float:
    rotate(charted.work.z, charted.work.momentum, np.cos(angle), np.sin(angle))
    copy(charted.centre, charted.ahead.position)
    _add_rows(charted.work.z, charted.root, charted.ahead.position)
    log_charted(charted)
    return _whiten_gradient(charted, charted.ahead)


@kernel
def _accept(charted: Charted) -> None:
    chain = charted.field
    restore_level(chain, chain.trial)
    # Rounding may swallow a slack.
    if feasible(chain.target, chain.trial, 0, chain.trial.size):
        copy(chain.trial, chain.x)
        _stay_ahead(charted)


@arrive.register(Charted)
def _arrive(charted: Charted, turn: float) -> None:
    _accept(charted)


@kernel
def _set_kink(chart: Chart, j: int, kink: float, position: np.ndarray) -> None:
    slack = kink / chart.units[j] / chart.knees[j]
    position[j] = slack + np.log(-np.expm1(-slack))


@kernel
def kink_move(charted: Charted, swaps: bool, follows: bool) -> None:
    """Swap a kink with its neighbour, or rescale it. It is chosen by the root of its size.

    Under heavy tails no trajectory takes a kink to another knot, or leaves a very steep edge.
    The values keep their places on the cells, unless the move `follows` the curve: then `theta`
    is held, so that an edge takes them along.
    """
    chart, work, position, rng = charted.chart, charted.work, charted.ahead.position, charted.rng
    copy(charted.here.position, position)
    x, raw = charted.field.trial[: work.amounts.size + 1], position[work.amounts.size :]
    before = charted.here.value[0] - _place(chart, position, 1.0, work, x)
    if follows:
        copy(raw, charted.joint.raw)
        set_theta(charted.joint, x)
    kinks = work.amounts[: chart.units.size] * chart.units
    totals = np.cumsum(np.sqrt(kinks))
    j = min(np.searchsorted(totals, rng.random() * totals[-1]), kinks.size - 1)
    if swaps:
        other = j + 1 if rng.random() < 0.5 else j - 1
        if not 0 <= other < kinks.size:
            return
        _set_kink(chart, j, kinks[other], position)
        _set_kink(chart, other, kinks[j], position)
    else:
        step = KINK_STEP * rng.standard_normal()
        _set_kink(chart, j, kinks[j] * np.exp(step), position)
        before -= 1.5 * step - np.log1p(np.sqrt(kinks[j]) * np.expm1(step / 2) / totals[-1])
    log_jacobian = _place(chart, position, 1.0, work, x)
    if follows:
        set_raw(charted.joint, x, charted.joint.theta)
        copy(charted.joint.raw, raw)
    if decide(charted, SEGMENT, log_charted(charted) - log_jacobian - before)[0]:
        _accept(charted)


@kernel
def charted_sweep(charted: Charted) -> None:
    """Update the field and `raw` in place."""
    position, tuning = charted.here.position, charted.tuning[0]
    tuning.step_size = min(tuning.step_size, LONGEST_STEP)
    whole_move(charted, charted, position.size)
    for attempt in range(2 * KINK_MOVES if charted.chart.knees.size else 0):
        kink_move(charted, attempt % 2 == 0, attempt % 4 < 2)
    copy(position[charted.work.amounts.size :], charted.joint.raw)
