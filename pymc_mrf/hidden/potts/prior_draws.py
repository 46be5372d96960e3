"""Chains of Swendsen-Wang moves under a Potts prior, and independent draws from them."""

import numpy as np

from pymc_mrf.hidden.potts.moves.clusters import Clusters, Edges, sweep_prior
from pymc_mrf.mcmc.compiled import pack

VISITS_PER_CALL = 20_000_000
MEETINGS = 8
"""A draw runs for this many times as long as chains from order and disorder take to meet."""
SHORTEST_RUN = 40
MAX_MEETING_TIME = 20_000


class PriorChain:
    """It starts with one colour, unless it is given `colour`."""

    def __init__(
        self, edges: Edges, rng: np.random.Generator, colour: np.ndarray | None = None
    ) -> None:
        self.colour = np.zeros(edges.size, np.int64) if colour is None else colour
        self._edges, self._handle = edges, pack(Clusters.of(edges, self.colour, rng))

    def run(self, k: float, psi: float, sweeps: int, table: np.ndarray | None = None) -> np.ndarray:
        """Return the rows of `sweep_prior`."""
        table = np.zeros((self._edges.weights.size, 0)) if table is None else table
        rows = np.zeros((sweeps, 4 + table.shape[1]))
        batch = 1 + VISITS_PER_CALL // (self._edges.size + self._edges.kind.size)
        for start in range(0, sweeps, batch):
            sweep_prior(self._handle, float(k), float(psi), table, rows[start : start + batch])
        return rows


def draw_colours(edges: Edges, k: int, psi: float, rng: np.random.Generator) -> np.ndarray:
    """Return a draw from the Potts prior. Runs are longest near its phase transition."""
    ordered, mixed = (
        PriorChain(edges, rng),
        PriorChain(edges, rng, rng.integers(k, size=edges.size)),
    )
    time, batch = 0, 4
    while np.all(ordered.run(k, psi, batch)[:, 1] < mixed.run(k, psi, batch)[:, 1]):
        time += batch
        batch = max(batch, time // 4)
        if time > MAX_MEETING_TIME:
            raise ValueError(
                f"With k={k} and psi={psi:g}, this Potts prior is at a phase transition that "
                f"{MAX_MEETING_TIME:,} sweeps do not cross. Use another psi, or a smaller k."
            )
    mixed.run(k, psi, SHORTEST_RUN + MEETINGS * time)
    return mixed.colour
