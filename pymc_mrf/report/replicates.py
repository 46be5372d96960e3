"""The groups that ArviZ's predictive checks read, at a cost that does not grow with the data."""

import re
from collections.abc import Callable

import numpy as np
import xarray as xr

from pymc_mrf.domains.curves import Closed, Distributions
from pymc_mrf.report.observations import Observations, distinct_intervals
from pymc_mrf.report.tree import SAMPLE_DIMS

REPLICATES = 50
MAX_VALUES = 2000
VALUES_WITHOUT_DATA = 200


def predictive_groups(
    label: str,
    curves_of: Callable[[xr.Dataset], Distributions],
    draws: dict[str, xr.Dataset],
    rows: Observations | None,
) -> dict[str, xr.Dataset]:
    """Return `observed_data`, and replicates of it from some of the draws of each group."""
    rng = np.random.default_rng(0)
    # ArviZ would typeset some labels, and netCDF refuses others as names.
    is_plain = re.fullmatch(r"\w([\w (),%-]*[\w)])?", label)
    name = label if is_plain and label not in (*SAMPLE_DIMS, "value") else "x"
    anywhere = np.full(VALUES_WITHOUT_DATA, np.inf)
    kept = None if rows is None else _representatives(rows)
    least, most = (-anywhere, anywhere) if kept is None else (kept.least, kept.most)
    groups = {}
    for group, dataset in draws.items():
        chains, length = (dataset.sizes[dim] for dim in SAMPLE_DIMS)
        count = min(-(-REPLICATES // chains), length)
        thinned = dataset.isel(draw=np.linspace(0, length - 1, count).astype(int))
        curves = curves_of(thinned)
        values = _draw_between(curves, least, most, "both", rng).T.reshape(chains, count, -1)
        coords = {dim: thinned[dim].values for dim in SAMPLE_DIMS}
        groups[f"{group}_predictive"] = xr.Dataset(
            {name: ((*SAMPLE_DIMS, "value"), values)}, coords
        )
        if kept is not None and "observed_data" not in groups:
            groups["observed_data"] = xr.Dataset({name: ("value", _completed(curves, kept, rng))})
    return groups


def _representatives(rows: Observations) -> Observations:
    """Return the rows repeated by their weights, or evenly spaced ones if that is too many."""
    total = rows.weight.sum()
    if total <= MAX_VALUES and np.all(rows.weight % 1 == 0):
        return rows.take(np.repeat(np.arange(rows.weight.size), rows.weight.astype(int)))
    count = int(min(max(total, np.count_nonzero(rows.weight)), MAX_VALUES))
    order = np.argsort(rows.lower)
    marks = (np.arange(count) + 0.5) * total / count
    return rows.take(order[np.searchsorted(np.cumsum(rows.weight[order]), marks)])


def _completed(curves: Distributions, rows: Observations, rng: np.random.Generator) -> np.ndarray:
    """Return the exact values, and for each interval a value drawn within it."""
    values, vague = rows.lower.copy(), rows.lower < rows.upper
    if vague.any():
        lower, upper = np.maximum(rows.lower, rows.least), np.minimum(rows.upper, rows.most)
        drawn = _draw_between(curves.take([-1]), lower[vague], upper[vague], "neither", rng)
        values[vague] = drawn[:, 0]
    return np.asarray(values)


def _draw_between(
    curves: Distributions,
    lower: np.ndarray,
    upper: np.ndarray,
    closed: Closed,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a value from each curve within each interval."""
    first, last, which = distinct_intervals(lower, upper)
    far = np.full(first.size, np.inf)
    outside: Closed = "neither" if closed == "both" else "both"
    before = np.exp(curves.log_probability(-far, first, outside))[which]
    within = np.exp(curves.log_probability(first, last, closed))[which]
    after = np.exp(curves.log_probability(last, far, outside))[which]
    u = rng.random(within.shape)
    x = curves.quantile(before + u * within, after + (1 - u) * within, np.arange(curves.size))
    return np.asarray(np.clip(x, lower[:, None], upper[:, None]))
