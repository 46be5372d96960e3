"""Assemble a prior and its evidence into the records that the compiled moves take."""

import numpy as np
from scipy.special import logsumexp

from pymc_mrf.field.contrasts import apply_padded, difference, pad
from pymc_mrf.field.evidence import Evidence, as_sums, join
from pymc_mrf.field.layout import QUADRATIC, SOFT, Layout, Parameters
from pymc_mrf.field.moves.state import (
    FREE_LEVEL,
    OWN_LEVEL,
    PINNED_LEVEL,
    Bending,
    Bounces,
    Expansion,
    Frame,
    Level,
    Stencil,
    Target,
    Work,
)
from pymc_mrf.mcmc.banded import PAD, WIDTH, Factor
from pymc_mrf.mcmc.compiled import Foreign


def _stencil(size: int, terms: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Stencil:
    rows, offset, weight = ([term[i] for term in terms] for i in range(3))
    return Stencil(
        np.reshape(rows, (-1, WIDTH, size)),
        np.reshape(offset, (-1, size)),
        np.reshape(weight, (-1, size)).astype(float),
    )


def scaled_terms(layout: Layout, values: Parameters) -> list[str]:
    """Return the names of the quadratic terms that are in use."""
    return [name for name, starts in layout.pattern(values).items() if starts.any()]


def quadratic_stencil(layout: Layout, values: Parameters) -> Stencil:
    """Return the terms that the precision scales, then the anchors on jumps."""
    zeros = np.zeros(layout.size)
    terms = [
        (layout.terms[name].rows, zeros, getattr(values, name) * layout.terms[name].allowed)
        for name in scaled_terms(layout, values)
    ]
    if layout.anchors.jumps.any():
        terms.append((difference(layout.axis.widths, 1), zeros, layout.anchors.jumps))
    return _stencil(layout.size, terms)


def soft_stencil(layout: Layout, values: Parameters) -> Stencil:
    terms = []
    for name in (name for name in SOFT if name in layout.terms):
        rows = layout.terms[name].rows * getattr(values, name)
        used = rows.any(axis=0)
        offset = layout.terms[name].log_length - apply_padded(rows[None], layout.log_widths)[0]
        if used.any():
            terms.append((rows, np.where(used, offset, -np.inf), used))
    return _stencil(layout.size, terms)


def modest_start(layout: Layout, values: Parameters, shape: np.ndarray) -> np.ndarray:
    """Return `shape` at the prior's level, flattened until no soft penalty is large."""
    log_density = shape - layout.log_widths
    steepest = apply_padded(soft_stencil(layout, values).rows, log_density).max(initial=1)
    x = layout.log_widths + log_density / steepest
    if layout.gaussian:
        return np.asarray(x + values.level_mean - values.level_weights @ x)
    return np.asarray(x + np.log(values.alpha.sum()) - logsumexp(x, b=values.beta))


def roughness(layout: Layout, values: Parameters) -> float:
    """Return about the prior variance of the smoothest penalised direction, at unit precision."""
    bounds = []
    for name in scaled_terms(layout, values):
        stiffness = getattr(values, name) * (layout.terms[name].rows ** 2).sum(axis=0)
        growth = (2 * layout.size / np.pi) ** (2 * QUADRATIC[name]) / layout.size
        bounds.append(np.sum(1 / stiffness[stiffness > 0]) * growth)
    return min(bounds, default=1.0)


def build_target(layout: Layout, values: Parameters, evidence: Evidence, address: int) -> Target:
    """Return the target of a chain. `address` is that of its foreign terms' function, or 0."""
    size, alpha, beta = layout.size, values.alpha, np.array(values.beta)
    sees_level = evidence.sees_level or address != 0
    mode = FREE_LEVEL if not sees_level else PINNED_LEVEL if layout.pinned else OWN_LEVEL
    weights, mean, sd = np.array(values.level_weights), values.level_mean, values.level_sd
    level = Level(mode, float(alpha.sum()), beta, weights, float(mean), float(sd))
    sums, rate, anchors = evidence.sums, evidence.exposure + beta, layout.anchors.trends
    if mode == FREE_LEVEL and not layout.gaussian:
        # Integrating out the level turns the gamma terms' rate into one more normaliser.
        sums, rate = [*sums, as_sums(beta[None], np.array([-level.shape]))], np.zeros(size)
    if mode == OWN_LEVEL and layout.gaussian:
        anchors = np.vstack([anchors, weights / sd])
    joined, names = join(sums), scaled_terms(layout, values)
    quadratic, soft = quadratic_stencil(layout, values), soft_stencil(layout, values)
    starts = np.vstack([quadratic.rows, soft.rows, layout.walls.stencil.rows]).any(axis=0)
    tied = np.any([np.roll(starts[j], j) for j in range(WIDTH)], axis=0)
    distant = address or evidence.means or evidence.outcomes.cell.size or np.any(joined.count > 0)
    return Target(
        linear=alpha + evidence.counts,
        rate=rate,
        sums=joined,
        moments=evidence.moments(),
        outcomes=evidence.outcomes,
        quadratic=quadratic,
        scaled=len(names),
        patches=layout.patches(names),
        anchors=anchors,
        soft=soft,
        walls=layout.walls.stencil,
        unimodal=layout.walls.unimodal,
        level=level,
        foreign=Foreign(address, np.zeros(size), np.zeros(1), np.zeros(size)),
        position=np.cumsum(layout.axis.widths) - layout.axis.widths / 2,
        alone=~tied & (not layout.gaussian),
        has_mass=bool(rate.any() or joined.count.size or evidence.means),
        has_outcomes=bool(evidence.outcomes.cell.size),
        markov=mode != PINNED_LEVEL and not distant,
    )


def build_frame(
    target: Target,
    expansion: Expansion,
    precision: float,
    fidelity: float,
    centre: np.ndarray,
    local: np.ndarray,
) -> Frame:
    size, bends = target.linear.size, expansion.bends.offset.size
    shapes = [(bends, size + PAD), (bends, size), (bends, bends), bends, bends, bends]
    frame = Frame(
        precision=np.array([precision], float),
        fidelity=np.array([fidelity], float),
        local=local.copy(),
        centre=np.zeros(size + PAD),
        anchor_mean=np.zeros(len(target.anchors)),
        weights=pad(target.quadratic.weight.T, len(expansion.rows)).T.copy(),
        factor=Factor.empty(size, len(expansion.columns)),
        bending=Bending._make(map(np.zeros, shapes)),
        mean=np.zeros(size + PAD),
        log_det=np.array([np.nan]),
    )
    set_centre(target, frame, centre)
    return frame


def set_centre(target: Target, frame: Frame, centre: np.ndarray) -> None:
    frame.centre[: centre.size] = centre
    frame.anchor_mean[:] = target.anchors @ centre
    if target.level.mode == OWN_LEVEL and target.level.sd > 0:
        frame.anchor_mean[-1] = target.level.mean / target.level.sd
    frame.log_det[0] = np.nan


def build_work(target: Target) -> Work:
    size = target.linear.size
    sizes = dict.fromkeys(Work._fields, size + PAD)
    sizes |= dict.fromkeys(("intensity", "outflow", "force", "rate", "growth"), size)
    sizes |= {"patch_sums": target.patches.size.size, "anchor_miss": len(target.anchors)}
    return Work(**{name: np.zeros(length) for name, length in sizes.items()})


def build_bounces(target: Target) -> Bounces:
    shape = target.walls.weight.shape
    return Bounces._make(map(np.zeros, [shape, shape, (2, *shape), (2, *shape), 1]))
