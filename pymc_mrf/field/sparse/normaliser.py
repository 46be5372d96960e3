"""log Z of a field on a graph, as far as a random precision or dependence changes it."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
import scipy
from scipy import sparse
from scipy.special import expit

from pymc_mrf.field.sparse.arguments import fixed_values
from pymc_mrf.field.sparse.layout import GraphLayout, GraphParameters
from pymc_mrf.field.sparse.moves.frames import fit_frame, lift, place
from pymc_mrf.field.sparse.prior_draws import ChainDraws
from pymc_mrf.mcmc.graphs import is_random, named_data
from pymc_mrf.mcmc.path_sampling import FAR, Table, estimate_mean, tabulate
from pymc_mrf.mcmc.sparse import Cholesky

BATCH = 500
NUDGE = 1e-3
LOG_ODDS = np.linspace(-16, 16, 65)
"""The dependences at which the determinant is computed."""

_TABLES: WeakKeyDictionary[GraphLayout, dict[bytes, Table]] = WeakKeyDictionary()


def log_normaliser(layout: GraphLayout, values: GraphParameters) -> Any:
    """Return log Z as a tensor, up to a constant."""
    total, tables = pt.zeros(()), _TABLES.setdefault(layout, {})
    if is_random(values.dependence):
        if b"dependence" not in tables:
            tables[b"dependence"] = _autoregression(layout)
        table = tables[b"dependence"]
        total += pt.interp(pt.special.logit(values.dependence), table.grid, table.log_z)
    if not is_random(values.precision):
        return total
    if not layout.rows:
        raise ValueError("precision is random, but has nothing to scale: give gamma or curvature.")
    if layout.is_normal:
        return total - (layout.size - layout.means.shape[0]) / 2 * pt.log(values.precision)
    member, *others = fixed_values(values).members()
    if others or named_data(v for v in values[:-1] if not is_random(v)):
        raise ValueError(
            "With a random precision this prior's normalising constant is tabulated once, so its "
            "other parameters cannot be pm.Data or a batch. Pass one field's values as arrays."
        )
    key = b"".join(value.tobytes() for value in member)
    if key not in tables:
        tables[key] = _path_sample(layout, member)
    return total + pt.interp(pt.log(values.precision), tables[key].grid, tables[key].log_z)


def _autoregression(layout: GraphLayout) -> Table:
    """Return -log det(D - dependence W) / 2 against the log odds, in which it is very smooth."""
    degree, linked = layout.degree, layout.linked
    factor = Cholesky(layout.laplacian + sparse.eye_array(layout.size))
    log_z = [
        -factor.factorise(
            expit(odds) * layout.laplacian + sparse.diags_array(expit(-odds) * degree + ~linked)
        )
        for odds in LOG_ODDS
    ]
    grid = np.linspace(LOG_ODDS[0], LOG_ODDS[-1], 100 * LOG_ODDS.size)
    fine = scipy.interpolate.make_interp_spline(LOG_ODDS, log_z, 5)(grid)
    # Further on, only the level of each component still feels the dependence.
    slope = np.unique(layout.graph.components[linked]).size / 2
    return Table(np.append(grid, grid[-1] + FAR), np.append(fine, fine[-1] + slope * FAR), 0.0)


def _path_sample(layout: GraphLayout, values: GraphParameters) -> Table:
    strengths = layout.strengths(values._replace(precision=1.0))
    diagonal: Any = sum(
        strengths[name] * rows.power(2).sum(axis=0) for name, rows in layout.rows.items()
    )
    # Outside this range the scaled terms are negligible, or else rule, in every direction.
    lower = -np.log(diagonal.max()) - 3
    upper = np.log(layout.size * (1 + values.beta.max()) / diagonal[diagonal > 0].min()) + 3
    return tabulate(partial(_slope, layout, values), lower, max(upper, lower))


def _slope(layout: GraphLayout, values: GraphParameters, at: float) -> tuple[float, float]:
    """Return d log Z / d log precision, the prior mean of dQ / d log precision, and its error."""
    precisions = np.exp(at + np.array([[0], [NUDGE], [-NUDGE]]))
    chain = ChainDraws(layout, values._replace(precision=precisions[0, 0]))
    sampler, frames = chain.sampler, []
    for precision in precisions[1:]:
        sampler.set_scalars(precision)
        frames.append(sampler.new_frame())
        fit_frame(sampler.handle, frames[-1])

    def measure() -> list[float]:
        sampler.set_scalars(precisions[0])
        chain.advance(int(np.ceil(chain.time / 3)))
        lift(sampler.handle, sampler.frame)
        both = []
        for precision, frame in zip(precisions[1:], frames, strict=True):
            sampler.set_scalars(precision)
            both.append([sampler.log_density(sampler.x), place(sampler.handle, frame)])
        plain, carried = np.subtract.reduce(both) / (2 * NUDGE)
        # Carrying the field along changes the variance of the derivative, not its mean.
        return [plain, carried - plain]

    return estimate_mean(lambda: np.array([measure() for _ in range(BATCH)]))
