"""Credible bands for the density and the distribution function."""

import warnings
from collections.abc import Callable

import numpy as np
import xarray as xr

from pymc_mrf.domains.curves import Distributions
from pymc_mrf.domains.inputs import as_finite


def resolve_ci_prob(ci_prob: float | None) -> float:
    """Return the probability of an interval, by default ArviZ's."""
    from arviz_base import rcParams

    value = as_finite(rcParams["stats.ci_prob"] if ci_prob is None else ci_prob, "ci_prob")
    if value.ndim or not 0 < value < 1:
        raise ValueError(f"ci_prob must be one number between 0 and 1, such as 0.9; got {ci_prob}.")
    return float(value)


def evaluator(curves: Distributions, kind: str) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that gives the `kind` of curve at points, for every draw."""
    if kind == "pdf":
        return lambda x: np.exp(curves.logpdf(x))
    if kind == "cdf":
        return lambda x: np.exp(curves.log_probability(np.full_like(x, -np.inf), x))
    raise ValueError(f'kind must be "pdf" or "cdf"; got {kind!r}.')


def band(
    curves: Distributions, x: np.ndarray, kind: str, prob: float, simultaneous: bool
) -> xr.Dataset:
    """Return the mean curve and equal-tailed limits."""
    values_at = evaluator(curves, kind)
    tail = (1 - prob) / 2
    if simultaneous:
        tail = min(tail, simultaneous_tail(curves, values_at, x, prob))

    def limits(block: np.ndarray) -> np.ndarray:
        values = values_at(block)
        return np.column_stack(
            [values.mean(axis=1), *np.quantile(values, [tail, 1 - tail], axis=1)]
        )

    mean, lower, upper = curves.blockwise(limits, x, row=(3,)).T
    return xr.Dataset(
        {"mean": ("x", mean), "lower": ("x", lower), "upper": ("x", upper)},
        {"x": x},
        {"ci_prob": prob, "simultaneous": int(simultaneous), "kind": kind},
    )


def simultaneous_tail(
    curves: Distributions, values_at: Callable[[np.ndarray], np.ndarray], x: np.ndarray, prob: float
) -> float:
    """Return the pointwise tail probability at which `prob` of the curves stay wholly inside.

    This is the rank method of Besag, Green, Higdon and Mengersen (1995). Each curve is judged
    against the band of the others, so that the coverage holds for new draws too.
    """
    depth = np.full(curves.size, curves.size - 1)
    for block in curves.blocks(x.size):
        # Where a cdf has reached one, rounding errors alone would order the draws.
        for values in values_at(x[block]).astype(np.float32):
            order = np.argsort(values)
            ranked = values[order]
            no_higher = np.searchsorted(ranked, ranked, side="right") - 1
            no_lower = curves.size - 1 - np.searchsorted(ranked, ranked, side="left")
            depth[order] = np.minimum(depth[order], np.minimum(no_higher, no_lower))
    reached = int(np.quantile(depth, 1 - prob, method="lower"))
    if reached == 0:
        warnings.warn(
            f"{curves.size} draws are too few for a {prob:.0%} simultaneous band here: the band "
            f"around all of them holds about {np.mean(depth > 0):.0%}. Take more draws.",
            stacklevel=4,
        )
        return 0.0
    return (reached - 1) / (curves.size - 1)
