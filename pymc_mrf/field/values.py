"""Likelihoods for single observations: exact, rounded, censored or truncated."""

from typing import Any

import numpy as np
from pymc.distributions.distribution import Continuous
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.inputs import as_floats, as_non_negative, as_sample, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.counts import field_on
from pymc_mrf.field.observations import CellDensityRV, CellIntervalsRV, checked_records
from pymc_mrf.mcmc.graphs import current_value, is_random


class _Observations(Continuous):
    """Checks `observed` against the parameters, which PyMC never shows to `dist` together."""

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> TensorVariable:
        if observed is not None:
            kwargs["records"] = cls._as_records(current_value(observed))
            observed = observed if isinstance(observed, Variable) else kwargs["records"]
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def _build(
        cls,
        nu: Any,
        cells: Partition,
        weights: Any,
        truncated: Any,
        *recording: Any,
        records: np.ndarray | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        nu = field_on(nu, cells)
        if nu.ndim != 1:
            raise ValueError(f"nu must be one field, not a batch of {nu.type.shape}: pass nu[i].")
        each = [_amount(weights, 1.0, "weights"), *_limits(truncated, "truncated"), *recording]
        if records is not None and not any(map(is_random, each)):
            checked_records(cls.rv_type, cells, records, *map(current_value, each))
        return super().dist([nu, np.array(cells.geometry), *each], **kwargs)


class CellDensity(_Observations):
    """Raw values, each with its own log density.

    Parameters
    ----------
    nu : tensor
        One field. From a batch, pass `nu[i]`.
    cells : Partition
    weights : array_like, optional
        How many times each value counts. They need not be whole.
    rounding : array_like, optional
        The values were rounded to the nearest multiple of this.
    censored : (lower, upper), optional
        Values beyond a limit were recorded as that limit, as in top-coding.
    truncated : (lower, upper), optional
        Values beyond a limit were not recorded. Each limit may be `None`, or one per value.
    """

    rv_type = CellDensityRV
    rv_op = CellDensityRV.rv_op

    @classmethod
    def dist(
        cls,
        nu: Any,
        cells: Partition,
        *,
        weights: Any = None,
        rounding: Any = None,
        censored: Any = None,
        truncated: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        recording = [_amount(rounding, 0.0, "rounding"), *_limits(censored, "censored")]
        return cls._build(nu, cells, weights, truncated, *recording, **kwargs)

    @staticmethod
    def _as_records(observed: Any) -> np.ndarray:
        return as_sample(observed, "observed")


class CellIntervals(_Observations):
    """Values known only to lie in intervals: `observed` has a row `(lower, upper)` for each.

    Infinite ends give left and right censoring, and equal ends an exact value. How the intervals
    came about is not modelled, so predictive draws are exact values. `weights` and `truncated`
    are as in `CellDensity`.
    """

    rv_type = CellIntervalsRV
    rv_op = CellIntervalsRV.rv_op

    @classmethod
    def dist(
        cls, nu: Any, cells: Partition, *, weights: Any = None, truncated: Any = None, **kwargs: Any
    ) -> TensorVariable:
        return cls._build(nu, cells, weights, truncated, **kwargs)

    @staticmethod
    def _as_records(observed: Any) -> np.ndarray:
        ends = as_floats(observed, "observed")
        if ends.ndim != 2 or ends.shape[1] != 2:
            raise ValueError(
                f"observed needs a row (lower, upper) for each value; got shape {ends.shape}. "
                "Write np.column_stack([lower, upper])."
            )
        refuse(np.isnan(ends), ends, "observed", "missing", "Write an open end as np.inf.")
        refuse(ends[:, 0] > ends[:, 1], ends, "observed", "reversed intervals")
        return ends


def _amount(given: Any, default: float, name: str) -> Any:
    if isinstance(given, Variable):
        return given
    return _column(as_non_negative(default if given is None else given, name))


def _column(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1:] == (1,) else values


def _limits(pair: Any, name: str) -> list[Any]:
    if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise ValueError(
            f"{name} must be a pair (lower, upper), with None for no limit; got {pair!r}."
        )
    limits = []
    for limit, default in zip(pair or (None, None), (-np.inf, np.inf), strict=True):
        if not isinstance(limit, Variable):
            limit = _column(as_floats(default if limit is None else limit, name))
            refuse(np.isnan(limit), limit, name, "missing", "Write no limit as None or np.inf.")
        limits.append(limit)
    return limits
