"""Counts in cells that need not be whole."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba import njit
from pymc.distributions.dist_math import factln, logpow
from pymc.distributions.distribution import Continuous
from pytensor.graph.basic import Apply
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MultinomialRV

from pymc_mrf.domains.inputs import as_non_negative


class WeightedCountsRV(MultinomialRV):
    """A multinomial to the step, but of floats, so that PyMC does not round what is observed."""

    name = "weighted_counts"
    dtype = "float64"
    _print_name = ("WeightedCounts", "\\operatorname{WeightedCounts}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, n: np.ndarray, p: np.ndarray, size: Any) -> Any:
        whole = np.maximum(np.round(n), 1)
        return rng.multinomial(whole.astype(int), p, size) * (n / whole)[..., None]


@numba_core_rv_funcify.register(WeightedCountsRV)
def _compiled_draw(op: WeightedCountsRV, node: Apply) -> Callable[..., np.ndarray]:
    @njit
    def draw(rng: np.random.Generator, n: np.ndarray, p: np.ndarray) -> np.ndarray:
        left = whole = max(round(n.item()), 1)
        counts, rest = np.zeros(p.size), np.cumsum(p[::-1])[::-1]
        for cell in np.flatnonzero(p):
            counts[cell] = rng.binomial(left, p[cell] / rest[cell])
            left -= int(counts[cell])
        return counts * n.item() / whole

    return draw


class WeightedCounts(Continuous):
    """`CellCounts` for sums of weights: each cell adds its weight times its log probability.

    Parameters
    ----------
    nu : tensor
        A field, or a batch of them with a row for each sample.
    observed : array_like
        The weights, scaled so that each row adds up to the size of a random sample that it is
        worth. Predictive draws are such a sample, scaled to the same total.
    """

    rv_op = WeightedCountsRV()

    def __new__(cls, name: str, nu: Any, *, observed: Any, **kwargs: Any) -> TensorVariable:
        weights, nu = np.atleast_1d(as_non_negative(observed, "observed")), pt.as_tensor(nu)
        if (size := nu.type.shape[-1]) not in (None, weights.shape[-1]):
            raise ValueError(f"observed needs {size} weights; got shape {weights.shape}.")
        return super().__new__(cls, name, nu, n=weights.sum(axis=-1), observed=weights, **kwargs)

    @classmethod
    def dist(cls, nu: Any, *, n: Any, **kwargs: Any) -> TensorVariable:
        total = pt.as_tensor(n, dtype="float64")
        return super().dist([total, pt.special.softmax(nu, axis=-1)], **kwargs)

    def logp(value: Any, n: Any, p: Any) -> TensorVariable:
        return factln(n) + pt.sum(logpow(p, value) - factln(value), axis=-1)
