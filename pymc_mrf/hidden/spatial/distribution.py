"""`SpatialMixture`, the block whose regions draw their levels with weights from Gaussian fields."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from scipy.special import log_expit, log_softmax

from pymc_mrf.domains.graph import Graph, as_graph
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.field.sparse.distribution import parameters_of
from pymc_mrf.hidden.regions.parts import (
    AllocatedRisks,
    Allocation,
    add_shared_parts,
    log_ordering,
    log_weights_of_k,
    read_psi,
    region_dims,
)
from pymc_mrf.hidden.spatial.moves.state import LOGISTIC_VARIANCE
from pymc_mrf.mcmc.blocks import Part, Parts
from pymc_mrf.mcmc.graphs import Reader

FAMILY = "spatial mixture"
MEAN_SD = {"logistic-normal": 1.5, "grouped-continuous": 1.0}
"""Of a field's mean in each component. Under a softmax it lets a level be rare, and so be born."""
MAX_PSI = 6.0


class Fields(Part):
    """Independent unit intrinsic fields. Those not in use are padding with the same law."""

    def __init__(self, graph: Graph, count: int, mean_sd: float) -> None:
        self.adjacency, self.count, self.mean_sd = graph.scaled().adjacency, count, mean_sd

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_field"}

    @cached_property
    def _field(self) -> tuple[Variable, list[np.ndarray]]:
        field = MRFLogIntensity.dist(Graph(self.adjacency), gamma=1, level=(0, self.mean_sd))
        return field, Reader(parameters_of(field.owner.inputs))({})

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        return self.count, self.adjacency.shape[0]

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        field, values = self._field
        return np.array([field.owner.op.law.draw(rng, *values) for _ in range(self.count)])

    def logp(self, value: Any, *parameters: Any) -> Variable:
        return pm.logp(self._field[0], value).sum()

    def start(self, *parameters: Any) -> Any:
        return np.float64(0)


class Cuts(Part):
    """Given k: standard normal variables, of which the first k - 1 are sorted."""

    def __init__(self, cap: int) -> None:
        self.cap = cap

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        return (self.cap,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        cuts = rng.standard_normal(self.cap)
        cuts[: int(parameters[0]) - 1].sort()
        return cuts

    def logp(self, value: Any, *parameters: Any) -> Variable:
        return pm.logp(pm.Normal.dist(), value).sum() + log_ordering(value, parameters[0] - 1)

    def start(self, *parameters: Any) -> Any:
        return np.linspace(-1, 1, self.cap)


class IndependentAllocation(Allocation):
    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        log_weights = self.log_conditional(None, *parameters)
        return np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=0)


class LogisticNormal(IndependentAllocation):
    """Given k, psi and the fields."""

    def log_conditional(self, value: Any, *parameters: Any) -> np.ndarray:
        k, psi, fields = parameters
        return np.asarray(log_softmax(psi * fields[: int(k)], axis=0))

    def log_mass(self, value: Any, *parameters: Any) -> Variable:
        k, psi, fields = parameters
        return pt.special.log_softmax(psi * fields[:k], axis=0)[value, np.arange(self.size)].sum()


class GroupedContinuous(IndependentAllocation):
    """Given k, psi, the field and the cuts."""

    def log_conditional(self, value: Any, *parameters: Any) -> np.ndarray:
        k, psi, (field,), cuts = parameters
        ends = np.sqrt(psi**2 + LOGISTIC_VARIANCE) * np.r_[-np.inf, cuts[: int(k) - 1], np.inf]
        low, high = ends[:-1, None], ends[1:, None]
        gap = np.log(-np.expm1(low - high))
        return np.asarray(log_expit(high - psi * field) + log_expit(psi * field - low) + gap)

    def log_mass(self, value: Any, *parameters: Any) -> Variable:
        k, psi, fields, cuts = parameters
        ends, x = pt.sqrt(psi**2 + LOGISTIC_VARIANCE) * cuts, psi * fields[0]
        has_low, has_high = value > 0, value < k - 1
        low, high = ends[value - 1], ends[value]
        gap = pt.log1mexp(pt.switch(has_low & has_high, low - high, -1.0))
        terms = has_low * pt.softplus(low - x) + has_high * pt.softplus(x - high)
        return pt.sum(has_low * has_high * gap - terms)


def SpatialMixture(
    name: str,
    graph: Any,
    weights: str = "logistic-normal",
    *,
    k: Any = None,
    max_k: int | None = None,
    psi: Any = None,
    level_prior: Any = (1.0, 1.0),
    dims: Any = None,
) -> AllocatedRisks:
    """Give each region one of k levels of risk, with weights that vary smoothly over the graph.

    The model gains the variables of a `PottsField`, `<name>_fields` and, under grouping,
    `<name>_cuts`. Each field is an `MRFLogIntensity` on the scaled graph, of unit variance about a
    normal mean in each component. Pass the result to `RegionCounts`.

    Parameters
    ----------
    weights : {"logistic-normal", "grouped-continuous"}
        A softmax of psi times one field for each level; or the chances that psi times a single
        field, plus logistic noise, lies between successive cuts.
    psi : float, (lower, upper) or scalar variable, default (0, 6)
        A value, or the ends of a uniform prior. At zero, every region has the same weights.
    graph, k, max_k, level_prior, dims
        As for `PottsField`.
    """
    if weights not in MEAN_SD:
        raise ValueError(f"weights must be one of {tuple(MEAN_SD)}; got {weights!r}.")
    graph, log_weights = as_graph(graph), log_weights_of_k(k, max_k)
    cap, strength, grouped = log_weights.size, read_psi(psi, MAX_PSI), weights != "logistic-normal"
    parts, dims = Parts(FAMILY, name), region_dims(dims, graph)
    count, strength, levels = add_shared_parts(parts, log_weights, k is None, strength, level_prior)
    given = [parts.add("fields", Fields(graph, 1 if grouped else cap, MEAN_SD[weights]))]
    if grouped:
        given.append(parts.add("cuts", Cuts(cap), count))
    law = (GroupedContinuous if grouped else LogisticNormal)(len(graph))
    allocation = parts.add("allocation", law, count, strength, *given, dims=dims)
    return AllocatedRisks(count, strength, levels, allocation, levels[allocation], graph)
