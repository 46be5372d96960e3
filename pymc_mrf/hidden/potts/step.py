"""`PottsClusterStep`, the step of a Potts field."""

from typing import Any, ClassVar

import numpy as np
from pymc.step_methods import STEP_METHODS
from scipy import sparse

from pymc_mrf.hidden.potts.distribution import FAMILY
from pymc_mrf.hidden.potts.moves.clusters import Clusters, Edges, Index
from pymc_mrf.hidden.potts.moves.sweep import MOVES, Interaction, Neighbours, Potts, sweep
from pymc_mrf.hidden.potts.normaliser import log_bond_weight
from pymc_mrf.hidden.regions.run import RegionPlan, RegionRun, RegionStep
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.step import Point, Run


class PottsPlan(RegionPlan):
    known_moves = MOVES

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.edges: Edges = self.laws["allocation"].edges
        self.table = self.laws["allocation"].normaliser
        self.neighbours = _neighbours(self.edges)
        self.bounds = self._cell_bounds()
        middles, widths = (self.bounds[1:] + self.bounds[:-1]) / 2, np.diff(self.bounds)
        self.bond_weights = log_bond_weight(self.edges.weights, middles)
        counts = range(1, self.laws["k"].cap + 1)
        self.offsets = np.array([np.log(widths) - self.table.at(k, middles) for k in counts])

    def _cell_bounds(self) -> np.ndarray:
        """Return cells for psi that are narrow where the table's grid is, as its law is there."""
        if self.psi_prior is None:
            return np.zeros(1)
        lower, upper, grid = self.psi_prior.lower, self.psi_prior.upper, self.table.grid
        count = int(16 + 3 * np.sqrt(self.edges.kind.size))
        places = np.concatenate([[lower], grid[(grid > lower) & (grid < upper)], [upper]])
        return np.unique(np.quantile(places, np.linspace(0, 1, count + 1)))

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> Run:
        return PottsRun(self, point, rng, tune, draws, learnt)


def _neighbours(edges: Edges) -> Neighbours:
    upper = sparse.csr_array((edges.weight, (edges.left, edges.right)), (edges.size, edges.size))
    both = (upper + upper.T).tocsr()
    return Neighbours(both.indptr.astype(Index), both.indices.astype(Index), both.data)


class PottsRun(RegionRun):
    prefix = "potts"
    fewest_sweeps = 4

    def load(self) -> None:
        plan, regions = self.plan, self.regions
        size, cap = plan.edges.size, regions.levels.size
        tables = plan.table.grid, plan.table.theta, plan.bounds, plan.bond_weights, plan.offsets
        interaction = Interaction(self.psi, *tables, *np.zeros((2, plan.bounds.size - 1)))
        clusters = Clusters.of(plan.edges, regions.allocation, self.rng)
        work = map(np.zeros, [(2, cap), (4, size), (cap, size), cap])
        parts = regions, clusters, plan.neighbours, interaction, plan.moves
        self.handle = pack(Potts._make([*parts, *work, self.jumps]))

    def sweep(self, count: int) -> None:
        # Short calls let Ctrl-C through on a large map.
        for _ in range(count):
            sweep(self.handle, 1)


class PottsClusterStep(RegionStep):
    """The step that `pm.sample` assigns to a `PottsField`.

    Parameters
    ----------
    vars : list, optional
        The block's variables, by default all in the model, and any normal slopes in the counts'
        log means that this step is to update as well.
    moves : sequence of str, optional
        Which of "sites", "levels" (with the slopes), "psi", "birth" and "split" accompany the
        Swendsen-Wang move. By default, all.
    """

    name = "potts_cluster"
    family = FAMILY
    roles = ("k", "levels", "allocation")
    plan_type = PottsPlan
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "potts_jump_rate": (float, []),
        "potts_sweeps": (int, []),
    }
    progress: ClassVar = {"potts_jump_rate": "Jumps of k"}


STEP_METHODS.append(PottsClusterStep)
