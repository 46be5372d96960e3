"""log Z as a function of log precision, which a random precision needs."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from pymc_mrf.field import assembly
from pymc_mrf.field.anchors import stretches
from pymc_mrf.field.layout import QUADRATIC, SOFT, Layout, Parameters
from pymc_mrf.field.moves.smoothing import propose_smoothing
from pymc_mrf.field.moves.sweep import sweep
from pymc_mrf.field.prior_draws import ChainDraws
from pymc_mrf.mcmc.path_sampling import Table, estimate_mean, tabulate

BATCH = 500
NUDGE = 1e-3

_TABLES: WeakKeyDictionary[Layout, dict[bytes, Table]] = WeakKeyDictionary()


def log_normaliser(layout: Layout, values: Parameters) -> Table:
    """Return log Z for one field: a line where scaling gives it, else by path sampling."""
    if not assembly.scaled_terms(layout, values):
        raise ValueError(
            "precision is random, but has nothing to scale: give gamma, curvature or third."
        )
    rank = _scaling_rank(layout, values)
    if rank is not None:
        return Table.line(-rank / 2)
    if data := sorted(layout.mutable - {"precision"}):
        raise ValueError(
            "With a random precision this prior's normalising constant is tabulated once, so "
            f"{data[0]} cannot be pm.Data or another tensor. Pass its values as an array."
        )
    tables = _TABLES.setdefault(layout, {})
    key = b"".join(np.asarray(value).tobytes() for value in values[:-1])
    if key not in tables:
        tables[key] = _path_sample(layout, values)
    return tables[key]


def _scaling_rank(layout: Layout, values: Parameters) -> int | None:
    """Return the number of directions that the precision scales, if nothing else sees them."""
    if not layout.gaussian or layout.cliques or layout.terms.keys() & SOFT.keys():
        return None
    present, walls = layout.by_order(layout.present), layout.walls
    rank, blind_from = 0, np.full(layout.size, np.inf)
    for start, stop, order, lowest in stretches(present, layout.size):
        if not lowest:
            return None
        rank += (
            stop - start - order if order else sum(p[start:stop].sum() for p in present.values())
        )
        blind_from[start : stop - 1] = order or np.inf
    if walls:
        # The walls must form a cone with its tip at the centre, and not see the anchors.
        if "centre" in layout.mutable or np.abs(walls.slack(values.centre)).max() > 1e-9:
            return None
        for order, starts in zip(walls.orders, walls.stencil.weight > 0, strict=True):
            spanned = np.convolve(starts, np.ones(order))[: layout.size] > 0
            if np.any(blind_from[spanned] > (order if layout.axis.transform is None else 1)):
                return None
    return int(rank)


def _path_sample(layout: Layout, values: Parameters) -> Table:
    if layout.walls and not layout.walls.hold(values.centre, np):
        raise ValueError(
            "A random precision would shrink the field towards a centre that breaks its "
            "constraints. Give a centre that obeys them, or a fixed precision."
        )
    stiffest = max(
        np.max(getattr(values, name) * (layout.terms[name].rows ** 2).sum(axis=0))
        for name in QUADRATIC.keys() & layout.terms.keys()
    )
    # Outside this range the scaled terms are negligible, or else rule, in every direction.
    lower, upper = -np.log(stiffest) - 3, np.log(assembly.roughness(layout, values)) + 3
    return tabulate(partial(_slope, layout, values), lower, max(upper, lower))


def _slope(layout: Layout, values: Parameters, log_precision: float) -> tuple[float, float]:
    """Return d log Z / d log precision, the prior mean of dQ / d log precision, and its error."""
    precision = np.exp(log_precision)
    chain = ChainDraws(layout, values._replace(precision=precision))
    sampler = chain.sampler

    def derivative(carry: bool) -> float:
        up = propose_smoothing(sampler.handle, precision * np.exp(NUDGE), carry)
        return (
            (up - propose_smoothing(sampler.handle, precision / np.exp(NUDGE), carry)) / NUDGE / 2
        )

    def measure() -> list[float]:
        sweep(sampler.handle, int(np.ceil(chain.time / 3)))
        plain = derivative(False)
        if layout.cliques:
            return [plain]
        if not layout.walls:
            # Carrying the field along changes the variance of the derivative, not its mean.
            return [plain, derivative(True) - plain]
        # Stein's identity along rays from the flat density, which cross no wall.
        ray = sampler.x - layout.log_widths
        return [plain, (ray - ray.mean()) @ sampler.log_density(sampler.x)[1] + layout.size - 1]

    return estimate_mean(lambda: np.array([measure() for _ in range(BATCH)]))
