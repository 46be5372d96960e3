"""Single observations from a field: their draws, their logp and their evidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_mrf.domains.geometry import Geometry
from pymc_mrf.domains.inputs import refuse
from pymc_mrf.domains.partition import Partition, interval_shares
from pymc_mrf.field.evidence import Evidence

MAX_INTERVAL_CELLS = 50_000_000
_NAMES = ("weights", "truncated", "truncated", "rounding", "censored", "censored")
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
        # A limit stands for every multiple of the step at or beyond it.
        unit = xp.where(step > 0, step, 1)
        top = xp.where(step > 0, xp.ceil(recorded / unit - 1e-6) * unit, recorded)
        bottom = xp.where(step > 0, xp.floor(recorded / unit + 1e-6) * unit, recorded)
        lower = xp.where(recorded >= ceiling, top, xp.where(recorded <= floor, -np.inf, recorded))
        upper = xp.where(recorded <= floor, bottom, xp.where(recorded >= ceiling, np.inf, recorded))
        beyond = (recorded < floor) | (recorded > ceiling)
        return xp.where(beyond, np.inf, lower - step / 2), xp.where(
            beyond, np.inf, upper + step / 2
        )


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


def checked_records(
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


def add_observations(
    evidence: Evidence, kind: type[ObservationRV], observed: np.ndarray, *parameters: np.ndarray
) -> None:
    """Add the observations of a `CellDensity` or `CellIntervals` to `evidence`."""
    geometry = Geometry.unpack(parameters[0])
    cells = Partition([*geometry.lower, geometry.upper[-1]])
    refuse(np.isnan(observed), observed, "observed", "missing")
    weights, lower, upper, least, most = checked_records(kind, cells, observed, *parameters[1:])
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
