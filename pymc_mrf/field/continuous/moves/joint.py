"""The density of a field's likelihood and of the variables `theta` that it involves.

Any change to the field changes its mean and spread, which would slide every value along the
curve. So the moves do not hold `theta` still, but `raw`, in which the intercept and the scale
are those of the cells' own axis. That is a shear, whose Jacobian is one. Where it cancels the
slide exactly, the values stay binned and a move of the field costs nothing per value.
"""

from typing import NamedTuple, Self

import numpy as np

from pymc_mrf.field.continuous.moves.curve import (
    CENTRE,
    LOG_SPREAD,
    LOG_TOTAL,
    Curve,
    measure,
    pull_terms,
)
from pymc_mrf.mcmc.banded import add_scaled, copy, dot
from pymc_mrf.mcmc.compiled import Foreign, call_python, kernel

FINDER_SIZE = 8192
WILD_LOG_SPREAD = 14.0
"""Under a proposal that is spread wider, the values' places lose too many digits to be kept."""


class Shear(NamedTuple):
    """`theta = raw + log(spread) * stretch + centre * exp(log_scale . raw) * shift`.

    `shift` is zero wherever `stretch` or `log_scale` is not.
    """

    shift: np.ndarray
    stretch: np.ndarray
    log_scale: np.ndarray


class Rows(NamedTuple):
    """Values whose standard form is `(offset + design @ theta) / exp(log_scale . theta)`."""

    offset: np.ndarray
    dense: np.ndarray
    """The design's columns that are mostly filled, each as a row."""
    dense_columns: np.ndarray
    entries: np.ndarray
    """The design's other entries."""
    places: np.ndarray
    """Their rows, and their columns."""
    log_scale: np.ndarray
    stay: bool
    """Whether the shear keeps their places on the curve as they are."""


class Priors(NamedTuple):
    """With `d = theta - mean`, the terms `shape d - exp(power d) - precision d^2 / 2`."""

    mean: np.ndarray
    precision: np.ndarray
    shape: np.ndarray
    power: np.ndarray


class Bins(NamedTuple):
    """The rows on the curve, as they were at `raw`."""

    raw: np.ndarray
    score: np.ndarray
    counts: np.ndarray
    """Their log density, less the normaliser, is `counts . terms`."""


class Finder(NamedTuple):
    """Finds the piece that holds a place, with hardly a comparison."""

    low: float
    density: float
    first: np.ndarray
    """Entry `(place - low) * density` is the first piece that may hold it."""
    ends: np.ndarray
    slopes: np.ndarray
    totals: np.ndarray
    """The number of values in each piece, and the sum of their places."""

    @classmethod
    def among(cls, knots: np.ndarray) -> Self:
        step = np.ptp(knots) / FINDER_SIZE
        first = np.searchsorted(knots, knots[0] + step * np.arange(-1, FINDER_SIZE + 2))
        ends, pieces = np.append(knots, np.inf), knots.size + 1
        scratch = np.zeros(pieces), np.zeros((pieces, 2))
        return cls(knots[0] - step, 1 / step, first.astype(np.uint16), ends, *scratch)


class Joint(NamedTuple):
    curve: Curve
    shear: Shear
    rows: Rows
    priors: Priors
    bins: Bins
    finder: Finder
    rest: Foreign
    """All but the rows and the priors. It reads `theta` too, whose gradient follows the field's."""
    raw: np.ndarray
    theta: np.ndarray
    raw_gradient: np.ndarray
    scratch: np.ndarray


@kernel
def set_theta(joint: Joint, x: np.ndarray) -> float:
    """Measure the field, and put in `theta` what goes with `raw`; return the raw scale."""
    measure(joint.curve, x)
    shear, summary = joint.shear, joint.curve.summary
    scale = np.exp(dot(shear.log_scale, joint.raw))
    copy(joint.raw, joint.theta)
    add_scaled(summary[LOG_SPREAD], shear.stretch, joint.theta)
    add_scaled(summary[CENTRE] * scale, shear.shift, joint.theta)
    return scale


@kernel
def set_raw(joint: Joint, x: np.ndarray, theta: np.ndarray) -> None:
    """Undo `set_theta`."""
    measure(joint.curve, x)
    shear, summary, raw = joint.shear, joint.curve.summary, joint.raw
    copy(theta, raw)
    add_scaled(-summary[LOG_SPREAD], shear.stretch, raw)
    add_scaled(-summary[CENTRE] * np.exp(dot(shear.log_scale, raw)), shear.shift, raw)


@kernel
def add_shares(joint: Joint, x: np.ndarray, shares: np.ndarray) -> None:
    """Add the gradient of the log of the curve's total mass."""
    measure(joint.curve, x)
    pull_terms(joint.curve, joint.curve.slopes[LOG_TOTAL], shares)


@kernel
def _sort(finder: Finder, centre: float, factor: float, score: np.ndarray) -> None:
    """Total the places `centre + factor * score` by piece, and replace each by its slope."""
    first, ends, slopes, totals = finder.first, finder.ends, finder.slopes, finder.totals
    low, density, top = finder.low, finder.density, first.size - 1.0
    totals[:] = 0.0
    for i in range(score.size):
        u = centre + factor * score[i]
        entry = (u - low) * density
        entry = entry if entry > 0.0 else 0.0  # NaN too
        # Unsigned indices spare numba's test for negative ones.
        j = np.uint64(first[np.uint32(np.int32(entry if entry < top else top))])
        while u > ends[j]:
            j += np.uint64(1)
        totals[j, 0] += 1.0
        totals[j, 1] += u
        score[i] = slopes[j]


@kernel
def _bin(joint: Joint, centre: float, factor: float) -> tuple[float, float]:
    """Count the residuals in `bins.score`, and replace them by the log density's slopes.

    Return the derivatives of the log likelihood in the centre and in the log of `factor`.
    """
    knots, terms, counts = joint.curve.outline.knots, joint.curve.terms, joint.bins.counts
    slopes, totals, last = joint.finder.slopes, joint.finder.totals, knots.size
    slopes[0], slopes[last] = terms[last], -terms[last + 1]
    for j in range(1, last):
        slopes[j] = (terms[j] - terms[j - 1]) / (knots[j] - knots[j - 1])
    _sort(joint.finder, centre, factor, joint.bins.score)
    counts[0], counts[last] = totals[0, 0], totals[0, 1] - totals[0, 0] * knots[0]
    for j in range(1, last):
        counts[j] = (totals[j, 1] - totals[j, 0] * knots[j - 1]) / (knots[j] - knots[j - 1])
        counts[j - 1] += totals[j, 0] - counts[j]
    counts[last - 1] += totals[last, 0]
    counts[last + 1] = totals[last, 0] * knots[last - 1] - totals[last, 1]
    on_centre, on_factor = 0.0, float(joint.bins.score.size)
    for j in range(slopes.size):
        on_centre += slopes[j] * totals[j, 0]
        on_factor += slopes[j] * (totals[j, 1] - totals[j, 0] * centre)
    return on_centre, on_factor


@kernel
def _place_rows(joint: Joint, log_factor: float, gradient: np.ndarray) -> tuple[float, float]:
    """Bin the rows, and add their gradient in `theta`; return that in centre and log spread."""
    rows, theta, score, factor = joint.rows, joint.theta, joint.bins.score, np.exp(log_factor)
    entries, row, column = rows.entries, rows.places[0], rows.places[1]
    copy(rows.offset, score)
    for a in range(rows.dense_columns.size):
        add_scaled(theta[rows.dense_columns[a]], rows.dense[a], score)
    for e in range(entries.size):
        score[row[e]] += entries[e] * theta[column[e]]
    on_centre, on_factor = _bin(joint, joint.curve.summary[CENTRE], factor)
    for a in range(rows.dense_columns.size):
        gradient[rows.dense_columns[a]] += factor * dot(rows.dense[a], score)
    for e in range(entries.size):
        gradient[column[e]] += factor * entries[e] * score[row[e]]
    add_scaled(-on_factor, rows.log_scale, gradient)
    copy(joint.raw, joint.bins.raw)
    if not np.isfinite(on_factor) or joint.curve.summary[LOG_SPREAD] > WILD_LOG_SPREAD:
        joint.bins.raw[:] = np.nan
    return on_centre, on_factor


@kernel
def _log_priors(priors: Priors, theta: np.ndarray, gradient: np.ndarray) -> float:
    total = 0.0
    for a in range(theta.size):
        away, power = theta[a] - priors.mean[a], priors.power[a]
        wall = np.exp(power * away) if power else 0.0
        total += away * (priors.shape[a] - priors.precision[a] * away / 2) - wall
        gradient[a] += priors.shape[a] - priors.precision[a] * away - power * wall
    return total


@kernel
def _is_binned(joint: Joint) -> bool:
    for a in range(joint.raw.size):
        if joint.raw[a] != joint.bins.raw[a]:
            return False
    return joint.rows.stay


@kernel
def log_joint(joint: Joint, field: Foreign, in_raw: bool) -> None:
    """Fill in the value and the gradient at `field.x`, and `raw_gradient` too if `in_raw`."""
    curve, shear, rest, counts = joint.curve, joint.shear, joint.rest, joint.bins.counts
    scale, summary, count = set_theta(joint, field.x), curve.summary, joint.rows.offset.size
    if rest.address:
        copy(field.x, rest.x)
        call_python(rest.address)
    gradient, slopes = joint.raw_gradient, joint.scratch
    copy(rest.gradient[: field.x.size], field.gradient)
    copy(rest.gradient[field.x.size :], gradient)
    total = rest.value[0] + _log_priors(joint.priors, joint.theta, gradient)
    log_factor = summary[LOG_SPREAD] - dot(joint.rows.log_scale, joint.theta)
    on_centre = on_spread = 0.0
    if in_raw or not _is_binned(joint):
        on_centre, on_spread = _place_rows(joint, log_factor, gradient)
    on_shift = scale * dot(shear.shift, gradient)
    copy(counts, slopes)
    add_scaled(-float(count), curve.slopes[LOG_TOTAL], slopes)
    add_scaled(on_centre + on_shift, curve.slopes[CENTRE], slopes)
    add_scaled(on_spread + dot(shear.stretch, gradient), curve.slopes[LOG_SPREAD], slopes)
    pull_terms(curve, slopes, field.gradient)
    add_scaled(on_shift * summary[CENTRE], shear.log_scale, gradient)
    field.value[0] = total + dot(counts, curve.terms)
    field.value[0] += count * (log_factor - summary[LOG_TOTAL])
    for side in range(2):
        if counts[counts.size - 2 + side] < 0.0 and not curve.outline.open_ends[side]:
            field.value[0] = -np.inf
