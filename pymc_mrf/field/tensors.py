"""The log prior Q, in PyTensor."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError

from pymc_mrf.field.contrasts import apply, difference
from pymc_mrf.field.expansion import Density
from pymc_mrf.field.layout import ORDERS, QUADRATIC, SOFT, Layout, Parameters
from pymc_mrf.mcmc.graphs import Reader

_CLIQUE_READERS: WeakKeyDictionary[Layout, Reader] = WeakKeyDictionary()


def log_prior(layout: Layout, nu: Any, values: Parameters) -> Any:
    """Return Q, which is minus infinity outside the constraints."""
    total = _anchored(layout, nu, values) if layout.gaussian else _gamma_terms(nu, values)
    total += _quadratic_terms(layout, nu, values) + layout.log_cliques(nu)
    for name in (name for name in SOFT if name in layout.terms):
        order, term = ORDERS[name], layout.terms[name]
        strength = (getattr(values, name) * term.allowed)[..., :-order]
        exponent = strength * apply(term.rows, nu - layout.log_widths, order)
        total -= pt.sum(pt.neq(strength, 0) * pt.exp(exponent + term.log_length[:-order]), axis=-1)
    return pt.where(layout.walls.hold(nu, pt), total, -np.inf) if layout.walls else total


def _gamma_terms(nu: Any, values: Parameters) -> Any:
    return pt.sum(values.alpha * nu - values.beta * pt.exp(nu), axis=-1)


def _anchored(layout: Layout, nu: Any, values: Parameters) -> Any:
    miss = pt.sum(values.level_weights * nu, axis=-1) - values.level_mean
    if layout.pinned:
        total = pt.where(abs(miss) <= 1e-8 * (1 + pt.max(abs(nu), axis=-1)), 0.0, -np.inf)
    else:
        total = -((miss / values.level_sd) ** 2) / 2
    anchors, deviation = layout.anchors, nu - values.centre
    if anchors.jumps.any():
        drops = apply(difference(layout.axis.widths, 1), deviation, 1)
        total -= pt.sum(anchors.jumps[:-1] * drops**2, axis=-1) / 2
    if anchors.trends.size:
        total -= pt.sum(pt.dot(deviation, anchors.trends.T) ** 2, axis=-1) / 2
    return total


def _quadratic_terms(layout: Layout, nu: Any, values: Parameters) -> Any:
    heavy = np.isfinite(layout.df)
    names = [n for n in QUADRATIC if n in layout.terms and (not heavy or layout.present[n].any())]
    squares = [
        getattr(values, name)[..., : -ORDERS[name]]
        * apply(layout.terms[name].rows, nu - values.centre, ORDERS[name]) ** 2
        for name in names
    ]
    if not (heavy and names):
        return -values.precision / 2 * sum(pt.sum(square, axis=-1) for square in squares)
    patches, roughness = layout.patches(names), 0
    for name, square, index in zip(names, squares, patches.index, strict=True):
        empty = pt.zeros((*tuple(square.shape)[:-1], patches.size.size))
        roughness += empty[..., index[: -ORDERS[name]]].inc(square)
    penalty = pt.log1p(values.precision[..., None] * roughness / layout.df)
    return -pt.sum((layout.df + patches.size) / 2 * penalty, axis=-1)


def clique_density(layout: Layout) -> Density | None:
    """Return the cliques' terms and their gradient as a compiled function, if there are any."""
    if not layout.cliques:
        return None
    if layout not in _CLIQUE_READERS:
        nu = pt.vector("nu", shape=(layout.size,), dtype="float64")
        total = layout.log_cliques(nu)
        _CLIQUE_READERS[layout] = Reader([total, gradient(total, nu)])
    reader = _CLIQUE_READERS[layout]
    return lambda x: tuple(reader({"nu": x}))  # type: ignore[arg-type,return-value]


def gradient(total: Any, value: Any) -> Any:
    """Return the gradient, or zero if there is none: it guides proposals, but need not be right."""
    try:
        return pt.grad(total, value, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError):
        return value * 0
