"""`PottsField`, the block that allocates risks to regions by a Potts model."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from scipy import sparse
from scipy.special import log_softmax

from pymc_mrf.domains.graph import as_graph
from pymc_mrf.hidden.potts.moves.clusters import Edges
from pymc_mrf.hidden.potts.normaliser import MAX_EDGES, Normaliser, normaliser
from pymc_mrf.hidden.potts.prior_draws import draw_colours
from pymc_mrf.hidden.regions.parts import (
    AllocatedRisks,
    Allocation,
    add_shared_parts,
    log_weights_of_k,
    read_psi,
    region_dims,
)
from pymc_mrf.mcmc.blocks import Parts

FAMILY = "Potts field"
MAX_PULL = 8.0
"""The default prior's largest psi, times a region's mean weight of edges."""


class Colours(Allocation):
    """If k and psi are both `fixed`, the normaliser is a constant, and is left out."""

    def __init__(self, edges: Edges, cap: int, fixed: bool) -> None:
        super().__init__(edges.size)
        self.edges, self.cap, self.fixed = edges, cap, fixed

    @property
    def normaliser(self) -> Normaliser:
        if self.fixed:
            return Normaliser(np.array([0.0, 1.0]), np.zeros((self.cap, 2)), np.zeros(self.cap))
        return normaliser(self.edges, self.cap)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        k, psi = parameters
        if not psi >= 0:
            raise ValueError(f"psi must not be negative; got {psi}.")
        return draw_colours(self.edges, int(k), float(psi), rng)

    def log_conditional(self, value: Any, *parameters: Any) -> np.ndarray:
        (k, psi), edges = parameters, self.edges
        ends, others = np.append(edges.left, edges.right), np.append(edges.right, edges.left)
        pulls = np.bincount(
            value[others] * self.size + ends, np.tile(edges.weight, 2), k * self.size
        )
        return np.asarray(log_softmax(psi * pulls.reshape(k, self.size), axis=0))

    def log_mass(self, value: Any, *parameters: Any) -> Variable:
        (k, psi), edges, table = parameters, self.edges, self.normaliser
        like = pt.eq(value[edges.left.astype(int)], value[edges.right.astype(int)])
        grid, theta = (
            pt.as_tensor(table.grid),
            pt.as_tensor(table.theta)[pt.clip(k, 1, self.cap) - 1],
        )
        i = pt.sum(grid[1:-1] <= psi)
        slope = (theta[i + 1] - theta[i]) / (grid[i + 1] - grid[i])
        return psi * pt.sum(like * edges.weight) - theta[i] - slope * (psi - grid[i])


def PottsField(
    name: str,
    graph: Any,
    *,
    k: Any = None,
    max_k: int | None = None,
    psi: Any = None,
    level_prior: Any = (1.0, 1.0),
    dims: Any = None,
) -> AllocatedRisks:
    """Give each region one of k levels of risk, with neighbours inclined to share theirs.

    The allocation z has the probability exp(psi U(z) - theta_k(psi)), where U is the total weight
    of the edges whose ends have the same level. The model gains `<name>_k`, `<name>_psi`,
    `<name>_levels` and `<name>_allocation`. Pass the result to `RegionCounts`.

    Parameters
    ----------
    graph : Graph
        Or anything that `Graph` takes.
    k : int or array_like, optional
        The number of levels, or the prior weights of 1, 2, ... levels. By default k - 1 is
        Poisson with mean 3.
    max_k : int, default 12
        The cap on that default.
    psi : float, (lower, upper) or scalar variable, optional
        A value, or the ends of a uniform prior. By default the prior runs from zero to 8 over the
        mean number of neighbours, which is about twice what makes large patches.
    level_prior : (shape, rate)
        The levels are independent gamma variables, sorted. Either part may be a variable.
    dims : str, optional
        The name of the regions' dimension.

    Examples
    --------
    >>> import pymc as pm, pymc_mrf as mrf
    >>> with pm.Model() as model:
    ...     potts = mrf.PottsField("map", mrf.Graph.from_edges([(0, 1), (1, 2)]))
    ...     _ = mrf.RegionCounts("cases", potts, [4.0, 6.0, 5.0], observed=[3, 7, 15])
    >>> model.free_RVs
    [map_k, map_psi, map_levels, map_allocation]
    """
    graph, log_weights = as_graph(graph), log_weights_of_k(k, max_k)
    upper = sparse.triu(graph.adjacency, 1, "csr").tocoo()
    edges = Edges.of(len(graph), upper.row, upper.col, upper.data)
    degrees = graph.adjacency.sum(axis=1)
    strength = read_psi(psi, MAX_PULL / degrees[degrees > 0].mean() if upper.nnz else 1.0)
    fixed = isinstance(strength, Constant) and np.isfinite(log_weights).sum() == 1
    if upper.nnz > MAX_EDGES and not fixed:
        raise ValueError(
            f"graph has {upper.nnz:,} edges, and a Potts normaliser is tabulated for up to "
            f"{MAX_EDGES:,}. Give numbers for both k and psi, or use a Gaussian field."
        )
    parts, dims = Parts(FAMILY, name), region_dims(dims, graph)
    count, strength, levels = add_shared_parts(parts, log_weights, k is None, strength, level_prior)
    law = Colours(edges, log_weights.size, bool(fixed))
    allocation = parts.add("allocation", law, count, strength, dims=dims)
    return AllocatedRisks(count, strength, levels, allocation, levels[allocation], graph)
