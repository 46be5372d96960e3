"""Poisson counts of which some are suppressed or missing."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import poisson
from pytensor.tensor.random.utils import normalize_size_param

from pymc_mrf.domains.count_ranges import log_chance
from pymc_mrf.domains.inputs import as_floats, refuse
from pymc_mrf.mcmc.graphs import current_value


class PoissonRangesRV(SymbolicRandomVariable):
    name = "poisson_ranges"
    extended_signature = "[rng],[size],()->[rng],(2)"
    _print_name = ("PoissonRanges", "\\operatorname{PoissonRanges}")

    @classmethod
    def rv_op(cls, mu: Any, *, size: Any = None, rng: Any = None) -> TensorVariable:
        mu, size, rng = pt.as_tensor(mu), normalize_size_param(size), normalize_rng_param(rng)
        next_rng, count = poisson(mu, size=size, rng=rng, return_next_rng=True)
        ends = pt.stack([count, count], axis=-1).astype("float64")
        return cls(inputs=[rng, size, mu], outputs=[next_rng, ends])(rng, size, mu)


class PoissonRanges(Continuous):
    """Poisson counts with means `mu`, each known to lie in a range.

    `observed` has a row `(least, most)` for each count: equal ends for an exact one, `(1, 4)` for
    one that was suppressed as below five, and `(0, np.inf)` for a missing one. Predictive draws
    are exact counts, so their two ends are equal.
    """

    rv_type = PoissonRangesRV
    rv_op = PoissonRangesRV.rv_op

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> TensorVariable:
        if observed is not None:
            ranges = as_ranges(current_value(observed), "observed")
            observed = observed if isinstance(observed, Variable) else ranges
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(cls, mu: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([mu], **kwargs)

    def support_point(rv: Any, size: Any, mu: Any) -> TensorVariable:
        count = pt.floor(mu) if rv_size_is_none(size) else pt.full(size, pt.floor(mu))
        return pt.stack([count, count], axis=-1)

    def logp(value: Any, mu: Any) -> TensorVariable:
        impossible = pt.eq(mu, 0) & (value[..., 0] > 0)
        logp = pt.switch(impossible, -np.inf, log_chance(value, mu, pt, pt))
        return check_parameters(logp, mu >= 0, msg="mu >= 0")


def as_ranges(given: Any, name: str) -> np.ndarray:
    """Return rows (least, most) of whole numbers, of which `most` may be infinite."""
    ends = as_floats(given, name)
    if ends.shape[-1:] != (2,):
        raise ValueError(
            f"{name} needs a row (least, most) for each count; got shape {ends.shape}. "
            "Write np.column_stack([least, most])."
        )
    refuse(np.isnan(ends), ends, name, "missing", "Write a missing count as (0, np.inf).")
    refuse(ends < 0, ends, name, "negative")
    refuse(np.floor(ends) != ends, ends, name, "not whole numbers")
    least, most = ends[..., 0], ends[..., 1]
    refuse((least > most) | np.isinf(least), ends, name, "empty ranges")
    return ends
