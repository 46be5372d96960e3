"""The structure of a field's prior on a graph: sparse contrasts, each with a kind of penalty."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_mrf.domains.graph import Graph
from pymc_mrf.field.sparse.system import PIN, Term
from pymc_mrf.mcmc.linear import Form, Key
from pymc_mrf.mcmc.responses import NORMAL, POISSON

VECTORS = ("alpha", "beta", "centre")


class GraphParameters(NamedTuple):
    """Arrays or tensors. The first three have an entry for each node; the rest are scalars."""

    alpha: Any
    beta: Any
    centre: Any
    """The log masses towards which the quadratic terms shrink."""
    gamma: Any
    curvature: Any
    epsilon: Any
    dependence: Any
    level_mean: Any
    level_sd: Any
    precision: Any

    def members(self, batch: tuple[int, ...] = ()) -> Iterator["GraphParameters"]:
        """Yield the parameters of each field in a batch, in row-major order."""
        cores = [np.shape(v)[-1:] if n in VECTORS else () for n, v in self._asdict().items()]
        own = [np.shape(v)[: np.ndim(v) - len(core)] for v, core in zip(self, cores, strict=True)]
        batch = np.broadcast_shapes(batch, *own)
        full = [np.broadcast_to(v, batch + core) for v, core in zip(self, cores, strict=True)]
        for index in np.ndindex(batch):
            yield GraphParameters(*(np.array(value[index], float) for value in full))


@dataclass(eq=False, repr=False)
class GraphLayout:
    graph: Graph
    used: frozenset[str]
    """Which of gamma, curvature, epsilon, dependence and level were given."""
    gaussian: bool
    per_unit: bool

    def __post_init__(self) -> None:
        graph, areas = self.graph, self.graph.areas
        self.size, self.log_areas = len(graph), np.log(areas)
        self.degree = graph.adjacency.sum(axis=1)
        self.linked = linked = self.degree > 0
        self.laplacian = sparse.csr_array(sparse.diags_array(self.degree) - graph.adjacency)
        divisor = (areas if self.per_unit else self.degree)[linked]
        self.dips = sparse.csr_array(sparse.diags_array(-1 / divisor) @ self.laplacian[linked])
        """The weighted mean of each node's neighbours less the node or, per unit, the Laplacian."""
        self.dip_weights = areas[linked] if self.per_unit else np.ones(divisor.size)
        self.rows = self._quadratic_rows()
        self.means = self._means()
        """A row for each level that is pinned, or has a normal prior."""
        self.pinned = self.means.shape[0] > 0 and "level" not in self.used

    @property
    def is_normal(self) -> bool:
        return self.gaussian and "epsilon" not in self.used

    def strengths(self, values: GraphParameters) -> dict[str, Any]:
        """Return the precision of each set of `rows`."""
        shared = values.dependence if "dependence" in self.used else 1
        each = {
            "steps": values.gamma * shared,
            "sites": values.gamma * (1 - shared),
            "bends": values.curvature,
            "islands": values.gamma + values.curvature,
        }
        return {name: values.precision * each[name] for name in self.rows}

    def start(self, values: GraphParameters) -> np.ndarray:
        """Return a field at which no term of the prior is extreme."""
        if self.gaussian:
            return np.asarray(self.log_areas + values.level_mean)
        part = self.graph.components
        shape, rate = np.bincount(part, values.alpha), values.beta * self.graph.areas
        return np.asarray(self.log_areas + np.log(shape / np.bincount(part, rate))[part])

    def terms(
        self, field: Form, values: GraphParameters, strengths: Mapping[str, tuple[float, Key]]
    ) -> list[Term]:
        """Return the prior of one `field`. `strengths` are numbers times scalars."""
        terms = []
        for name, rows in self.rows.items():
            size, key = strengths[name]
            terms.append(
                Term.of(field, rows, (NORMAL, rows @ values.centre, size), precision=(key, 1.0))
            )
        if self.means.shape[0]:
            family, size = (PIN, 1.0) if self.pinned else (NORMAL, values.level_sd**-2)
            prior = family, self.means @ self.log_areas + values.level_mean, size
            levels = field.through(self.means.sign(), self.means.shape[:1])
            terms.append(Term.of(field, self.means, prior, is_mean=True, levels=levels))
        if not self.gaussian:
            gammas = POISSON, values.alpha, values.beta
            terms.append(Term.of(field, sparse.eye_array(self.size), gammas))
        if "epsilon" in self.used and values.epsilon > 0:
            rows = values.epsilon * self.dips
            sizes = self.dip_weights * np.exp(-rows @ self.log_areas)
            terms.append(Term.of(field, rows, (POISSON, 0, sizes)))
        return terms

    def _quadratic_rows(self) -> dict[str, sparse.csr_array]:
        identity, rows = sparse.eye_array(self.size, format="csr"), {}
        if "gamma" in self.used:
            edges = sparse.triu(self.graph.adjacency, format="coo")
            rows["steps"] = (identity[edges.row] - identity[edges.col]) * edges.data[:, None] ** 0.5
        if "dependence" in self.used:
            rows["sites"] = identity[self.linked] * np.sqrt(self.degree)
        if "curvature" in self.used:
            rows["bends"] = self.dips * np.sqrt(self.dip_weights)[:, None]
        if self.gaussian and "level" not in self.used:
            rows["islands"] = identity[~self.linked]
        return {name: sparse.csr_array(matrix) for name, matrix in rows.items() if matrix.shape[0]}

    def _means(self) -> sparse.csr_array:
        if not self.gaussian or "dependence" in self.used:
            return sparse.csr_array((0, self.size))
        nodes = np.flatnonzero(self.linked | ("level" in self.used))
        parts, part = np.unique(self.graph.components[nodes], return_inverse=True)
        weights = self.graph.areas[nodes] if self.per_unit else np.ones(nodes.size)
        shares = weights / np.bincount(part, weights)[part]
        return sparse.csr_array((shares, (part, nodes)), (parts.size, self.size))
