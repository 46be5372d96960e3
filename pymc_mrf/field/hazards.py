"""The likelihood of times to an event, with censoring, delayed entry and proportional hazards."""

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
from pymc_mrf.domains.inputs import as_finite, as_sample, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.counts import field_on
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.moves.slopes import Spells, expose
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.graphs import current_value, is_random


class CellHazardRV(SymbolicRandomVariable):
    """Parameters: nu, geometry, then each row's entry, event flag and log relative risk."""

    name = "cell_hazard"
    extended_signature = "[rng],[size],(k),(g,k),(),(),()->[rng],()"
    _print_name = ("CellHazard", "\\operatorname{CellHazard}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        outer = [pt.as_tensor(value) for value in parameters]
        inner = [value.type() for value in outer]
        nu, packed, entry, _, log_risk = inner
        shape = pt.broadcast_shape(*inner[2:]) if rv_size_is_none(size) else tuple(size)
        next_rng, wait = pt.random.exponential(size=shape, rng=rng, return_next_rng=True)
        geometry, mass = Geometry.unpack(packed), pt.exp(nu)
        goal = _cumulative(mass, geometry, entry) + wait * pt.exp(-log_risk)
        cell = pt.searchsorted(mass.cumsum()[:-1], goal)
        share = (goal - _below(mass)[cell]) / mass[cell]
        drawn = geometry.lower[cell] + share * geometry.scale[cell]
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, drawn])(rng, size, *outer)


class CellHazard(Continuous):
    """Times to an event, under the hazard `exp(nu + log_risk) / width` in each cell.

    So `exp(nu)` is the cumulative hazard across a cell. How the censoring came about is not
    modelled: predictive draws are event times, with the last cell's hazard continued past its edge.

    Parameters
    ----------
    nu : tensor
        One field. From a batch, pass `nu[i]`.
    cells : Partition
        Its first edge must be finite.
    event_observed : array_like, optional
        True where a time is that of an event, and False where it is right-censored.
    entry : array_like, optional
        When each row came to be at risk, by default at the first edge.
    log_risk : tensor, optional
        The log of each row's hazard ratio, such as `X @ slope`.
    """

    rv_type = CellHazardRV
    rv_op = CellHazardRV.rv_op

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> TensorVariable:
        if observed is not None:
            kwargs["exits"] = as_sample(current_value(observed), "observed")
            observed = observed if isinstance(observed, Variable) else kwargs["exits"]
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        nu: Any,
        cells: Partition,
        *,
        event_observed: Any = True,
        entry: Any = None,
        log_risk: Any = 0.0,
        exits: np.ndarray | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        nu = field_on(nu, cells)
        if nu.ndim != 1:
            raise ValueError(f"nu must be one field, not a batch of {nu.type.shape}: pass nu[i].")
        if np.isinf(cells.edges[0]):
            raise ValueError(f"A hazard needs a time to start from, but {cells} has none.")
        entry = _per_row(cells.edges[0] if entry is None else entry, "entry")
        events = _per_row(event_observed, "event_observed")
        if exits is not None and not (is_random(entry) or is_random(events)):
            read_spells(cells, exits, current_value(entry), current_value(events))
        each = [entry, events, _per_row(log_risk, "log_risk")]
        return super().dist([nu, np.array(cells.geometry), *each], **kwargs)


def _per_row(given: Any, name: str) -> Any:
    if isinstance(given, Variable):
        return given
    return as_sample(given, name) if np.ndim(given) else as_finite(given, name)


def as_event_flags(given: Any) -> np.ndarray:
    flags = as_sample(given, "event_observed")
    remedy = "Give True or 1 for an event, and False or 0 for a censored time."
    refuse((flags != 0) & (flags != 1), flags, "event_observed", "neither 0 nor 1", remedy)
    return flags


def read_spells(cells: Partition, exits: np.ndarray, entry: Any, events: Any) -> Spells:
    """Check the rows, and place their ends in the cells."""
    exits = as_sample(exits, "observed")
    for name, value in (("entry", entry), ("event_observed", events)):
        if np.shape(value) not in ((), (1,), exits.shape):
            raise ValueError(f"{name} needs one value or {exits.size}; got {np.shape(value)}.")
    entry, events = (np.broadcast_to(value, exits.shape) for value in (entry, events))
    places = np.array([cells.locate(entry, "entry"), cells.locate(exits, "observed")])
    refuse(exits < entry, exits, "observed", "before their entry")
    shares = (np.array([entry, exits]) - cells.edges[places]) / cells.geometry.scale[places]
    return Spells(as_event_flags(events).copy(), places.astype(np.uint32), shares)


def cells_of(packed: np.ndarray) -> Partition:
    """Return the partition whose geometry is a hazard's parameter."""
    geometry = Geometry.unpack(packed)
    closed: Any = "right" if geometry.last_value[0] == geometry.upper[0] else "left"
    return Partition([*geometry.lower, geometry.upper[-1]], closed=closed, tails=geometry.scale[-1])


def add_events(evidence: Evidence, spells: Spells) -> None:
    evidence.sees_level = True
    evidence.counts += np.bincount(spells.cells[1], spells.events, evidence.counts.size)


def add_spells(
    evidence: Evidence, exits: np.ndarray, packed: np.ndarray, *rows: np.ndarray
) -> None:
    """Add the observations of a `CellHazard`, whose risks hold still, to `evidence`."""
    entry, events, log_risk = rows
    spells, exposure = read_spells(cells_of(packed), exits, entry, events), evidence.exposure * 0
    add_events(evidence, spells)
    expose(pack(spells), np.exp(log_risk + np.zeros(exits.size)), exposure)
    evidence.exposure += np.maximum(exposure, 0)


def _below(mass: Any) -> Any:
    return pt.concatenate([[0], mass.cumsum()])


def _cumulative(mass: Any, geometry: Geometry, time: Any) -> Any:
    cell = geometry.locate(time, pt)
    return _below(mass)[cell] + mass[cell] * (time - geometry.lower[cell]) / geometry.scale[cell]


@_logprob.register(CellHazardRV)
def _logp(
    op: CellHazardRV, value: Sequence[Variable], *inputs: Variable, **kwargs: Any
) -> Variable:
    (time,), (nu, packed, entry, events, log_risk) = value, inputs[2:]
    geometry, mass = Geometry.unpack(packed), pt.exp(nu)
    log_hazard = (nu - pt.log(geometry.scale))[geometry.locate(time, pt)] + log_risk
    covered = _cumulative(mass, geometry, time) - _cumulative(mass, geometry, entry)
    total = pt.where(pt.neq(events, 0), log_hazard, 0) - pt.exp(log_risk) * covered
    return pt.where(time >= entry, total, -np.inf)


@_support_point.register(CellHazardRV)
def _start(op: CellHazardRV, rv: TensorVariable, *inputs: Variable) -> Variable:
    size, _, packed, entry = inputs[1:5]
    shape = pt.broadcast_shape(*inputs[4:]) if rv_size_is_none(size) else tuple(size)
    return pt.broadcast_to(entry + Geometry.unpack(packed).scale[0], shape)
