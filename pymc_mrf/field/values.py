"""Likelihoods for single observations: exact, rounded, censored or truncated."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_mrf.domains.geometry import Geometry
from pymc_mrf.domains.inputs import as_floats, as_non_negative, as_sample, refuse
from pymc_mrf.domains.partition import Partition, interval_shares
from pymc_mrf.field.counts import field_on, peek
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.mcmc.graphs import is_random

MAX_INTERVAL_CELLS = 50_000_000
_LOWEST = np.float64(-1e300)


class ObservationRV(SymbolicRandomVariable):
    """Parameters: nu, geometry, weights, the truncation bounds, then those of the recording."""

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        outer = [pt.as_tensor(value) for value in parameters]
        inner = [value.type() for value in outer]
        nu, packed, _, lower, upper, *recording = inner
        shape = pt.broadcast_shape(*inner[2:]) if rv_size_is_none(size) else tuple(size)
        next_rng, uniform = pt.random.uniform(size=(2, *shape), rng=rng, return_next_rng=True)
        pick, place = uniform[0], uniform[1]
        geometry, p = Geometry.unpack(packed), pt.special.softmax(nu, axis=-1)
        below = _mass(
            p, geometry, geometry.lower[0] + pt.zeros_like(lower), pt.maximum(lower, _LOWEST)
        )
        cell = pt.searchsorted(p.cumsum(), below + pick * _mass(p, geometry, lower, upper))
        cell = pt.clip(cell, *geometry.ends(lower, upper, pt))
        drawn = cls.record(geometry.quantile(cell, lower, upper, place, pt), *recording)
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, drawn])(rng, size, *outer)

    @staticmethod
    def record(x: Any, *recording: Any) -> Any:
        """Return what is written down for the true value `x`."""
        raise NotImplementedError

    @staticmethod
    def bounds(recorded: Any, xp: Any, *recording: Any) -> tuple[Any, Any]:
        """Return the ends of the interval that a record stands for."""
        raise NotImplementedError


class CellDensityRV(ObservationRV):
    name = "cell_density"
    extended_signature = "[rng],[size],(k),(g,k),(),(),(),(),(),()->[rng],()"
    _print_name = ("CellDensity", "\\operatorname{CellDensity}")

    @staticmethod
    def record(x: Any, *recording: Any) -> Any:
        step, floor, ceiling = recording
        rounded = pt.round(x / pt.where(step > 0, step, 1)) * step
        return pt.clip(pt.where(step > 0, rounded, x), floor, ceiling)

    @staticmethod
    def bounds(recorded: Any, xp: Any, *recording: Any) -> tuple[Any, Any]:
        step, floor, ceiling = recording
        lower = xp.where(recorded <= floor, -np.inf, recorded - step / 2)
        return lower, xp.where(recorded >= ceiling, np.inf, recorded + step / 2)


class CellIntervalsRV(ObservationRV):
    name = "cell_intervals"
    extended_signature = "[rng],[size],(k),(g,k),(),(),()->[rng],(2)"
    _print_name = ("CellIntervals", "\\operatorname{CellIntervals}")

    @staticmethod
    def record(x: Any, *recording: Any) -> Any:
        return pt.stack([x, x], axis=-1)

    @staticmethod
    def bounds(recorded: Any, xp: Any, *recording: Any) -> tuple[Any, Any]:
        return recorded[..., 0], recorded[..., 1]


class _Observations(Continuous):
    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> TensorVariable:
        if observed is not None:
            data = cls._as_observed(peek(observed))
            observed = observed if isinstance(observed, Variable) else data
            options = {key: kwargs[key] for key in kwargs.keys() & cls._OPTIONS}
            named = {key: kwargs[key] for key in kwargs.keys() & {"nu", "cells"}}
            _, _, *parameters = cls._parameters(*args, **named, **options)
            if not any(isinstance(v, Variable) and is_random(v) for v in parameters):
                cells = named["cells"] if "cells" in named else args[1]
                _checked_records(cls.rv_type, cells, data, *map(peek, parameters))
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(cls, nu: Any, cells: Partition, **kwargs: Any) -> TensorVariable:
        options = {key: kwargs.pop(key) for key in kwargs.keys() & cls._OPTIONS}
        return super().dist(cls._parameters(nu, cells, **options), **kwargs)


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
    _OPTIONS = frozenset({"weights", "truncated", "rounding", "censored"})

    @staticmethod
    def _as_observed(observed: Any) -> np.ndarray:
        return as_sample(observed, "observed")

    @staticmethod
    def _parameters(
        nu: Any, cells: Partition, rounding: Any = None, censored: Any = None, **options: Any
    ) -> list[Any]:
        recording = [_amount(rounding, 0.0, "rounding"), *_limits(censored, "censored")]
        return _shared_parameters(nu, cells, **options) + recording


class CellIntervals(_Observations):
    """Values known only to lie in intervals: `observed` has a row `(lower, upper)` for each.

    Infinite ends give left and right censoring, and equal ends an exact value. How the intervals
    came about is not modelled, so predictive draws are exact values. `weights` and `truncated`
    are as in `CellDensity`.
    """

    rv_type = CellIntervalsRV
    rv_op = CellIntervalsRV.rv_op
    _OPTIONS = frozenset({"weights", "truncated"})

    @staticmethod
    def _as_observed(observed: Any) -> np.ndarray:
        ends = as_floats(observed, "observed")
        if ends.ndim != 2 or ends.shape[1] != 2:
            raise ValueError(
                f"observed needs a row (lower, upper) for each value; got shape {ends.shape}. "
                "Write np.column_stack([lower, upper])."
            )
        refuse(np.isnan(ends), ends, "observed", "missing", "Write an open end as np.inf.")
        refuse(ends[:, 0] > ends[:, 1], ends, "observed", "reversed intervals")
        return ends

    @staticmethod
    def _parameters(nu: Any, cells: Partition, **options: Any) -> list[Any]:
        return _shared_parameters(nu, cells, **options)


def _shared_parameters(
    nu: Any, cells: Partition, weights: Any = None, truncated: Any = None
) -> list[Any]:
    nu = field_on(nu, cells)
    if nu.ndim != 1:
        raise ValueError(f"nu must be one field, not a batch of shape {nu.type.shape}: pass nu[i].")
    weights = _amount(weights, 1.0, "weights")
    return [nu, np.array(cells.geometry), weights, *_limits(truncated, "truncated")]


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


def _checked_records(
    kind: type[ObservationRV], cells: Partition, observed: np.ndarray, *parameters: np.ndarray
) -> list[np.ndarray]:
    """Return the weight, the interval and the truncation bounds of each observation."""
    count = len(observed)
    for name, value in zip(_NAMES, parameters, strict=False):
        if np.shape(value) not in ((), (count,)):
            raise ValueError(f"{name} needs one value or {count}; got shape {np.shape(value)}.")
    weights, least, most, *recording = (np.broadcast_to(v, count) for v in parameters)
    if recording:
        beyond = (observed < recording[1]) | (observed > recording[2])
        refuse(beyond, observed, "observed", "beyond their censoring limits")
    refuse(least >= most, least, "truncated", "lower limits that are not below the upper ones")
    lower, upper = kind.bounds(observed, np, *recording)
    exact = lower == upper
    for fault, first, last in (
        (f"outside the cells of {cells}", cells.edges[0], cells.edges[-1]),
        ("outside their truncation limits", least, most),
    ):
        lower, upper = np.maximum(lower, first), np.minimum(upper, last)
        empty = (
            np.isposinf(lower) | np.isneginf(upper) | (lower > upper) | ((lower == upper) & ~exact)
        )
        refuse(empty, observed, "observed", fault)
    return [weights, lower, upper, least, most]


_NAMES = ("weights", "truncated", "truncated", "rounding", "censored", "censored")


def add_observations(
    evidence: Evidence, kind: type[ObservationRV], observed: np.ndarray, *parameters: np.ndarray
) -> None:
    """Add the observations of a `CellDensity` or `CellIntervals` to `evidence`."""
    geometry = Geometry.unpack(parameters[0])
    cells = Partition([*geometry.lower, geometry.upper[-1]])
    refuse(np.isnan(observed), observed, "observed", "missing")
    weights, lower, upper, least, most = _checked_records(kind, cells, observed, *parameters[1:])
    exact = lower == upper
    np.add.at(evidence.counts, geometry.locate(lower[exact]), weights[exact])
    for left, right, counts in (
        (lower[~exact], upper[~exact], weights[~exact]),
        (least, most, -weights),
    ):
        ends, which = np.unique(np.column_stack([left, right]).view(complex), return_inverse=True)
        first, last = geometry.ends(ends.real, ends.imag)
        if np.sum(last - first) > MAX_INTERVAL_CELLS:
            raise ValueError(
                f"The {ends.size:,} distinct intervals span over {MAX_INTERVAL_CELLS:,} cells in "
                "all. Round their ends, or use fewer cells."
            )
        shares = interval_shares(geometry, ends.real, ends.imag)
        evidence.add_sums(shares, np.bincount(which.ravel(), counts, ends.size))


def _mass(p: Any, geometry: Geometry, lower: Any, upper: Any) -> Any:
    """Return the probability of each interval, summed from whichever end keeps its digits."""
    first, last = geometry.ends(lower, upper, pt)
    below = pt.concatenate([[0], p.cumsum()])
    above = pt.concatenate([p[::-1].cumsum()[::-1], [0]])
    between = pt.where(
        below[last] < above[first + 1],
        below[last] - below[first + 1],
        above[first + 1] - above[last],
    )
    rest = between + p[last] * geometry.share(last, lower, upper, pt)
    return p[first] * geometry.share(first, lower, upper, pt) + pt.where(last > first, rest, 0)


@_logprob.register(ObservationRV)
def _logp(
    op: ObservationRV, value: Sequence[Variable], *inputs: Variable, **kwargs: Any
) -> Variable:
    nu, packed, weights, least, most, *recording = inputs[2:]
    geometry, log_p = Geometry.unpack(packed), pt.special.log_softmax(nu, axis=-1)
    least, most = pt.maximum(least, geometry.lower[0]), pt.minimum(most, geometry.upper[-1])
    lower, upper = op.bounds(value[0], pt, *recording)
    exact = pt.eq(lower, upper)
    x = pt.where(exact, lower, 0)
    cell = geometry.locate(x, pt)
    density = pt.where(
        (x < least) | (x > most), -np.inf, log_p[cell] + geometry.log_shape(cell, x, pt)
    )
    mass = _mass(pt.exp(log_p), geometry, pt.maximum(lower, least), pt.minimum(upper, most))
    total = pt.where(exact, density, pt.log(pt.where(exact, 1, mass)))
    total -= pt.log(_mass(pt.exp(log_p), geometry, least, most))
    return pt.where(pt.eq(weights, 0), 0, weights * total)


@_support_point.register(ObservationRV)
def _start(op: ObservationRV, rv: TensorVariable, *inputs: Variable) -> Variable:
    size, nu, packed, _, least, most, *recording = inputs[1:]
    geometry = Geometry.unpack(packed)
    cell = pt.clip(nu.argmax(), *geometry.ends(least, most, pt))
    shape = pt.broadcast_shape(*inputs[4:]) if rv_size_is_none(size) else tuple(size)
    x = pt.broadcast_to(geometry.quantile(cell, least, most, 0.5, pt), shape)
    return op.record(x, *recording)
