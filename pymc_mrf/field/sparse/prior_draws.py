"""Independent draws from the prior of a field on a graph."""

from typing import Any

import numpy as np
from scipy import sparse

from pymc_mrf.field.drawers import TUNING_DRAWS, CachingLaw, GammaDraws, TunedChain
from pymc_mrf.field.names import MOVES
from pymc_mrf.field.sparse.arguments import check
from pymc_mrf.field.sparse.ensemble import BlockEnsemble
from pymc_mrf.field.sparse.layout import GraphLayout, GraphParameters
from pymc_mrf.field.sparse.moves.frames import fit_frame
from pymc_mrf.field.sparse.moves.sweep import sweep
from pymc_mrf.field.sparse.sampler import BlockSampler
from pymc_mrf.mcmc.linear import Form
from pymc_mrf.mcmc.sparse import Cholesky


class GraphLaw(CachingLaw[GraphLayout]):
    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        layout, values = self.layout, GraphParameters(*map(np.array, parameters))
        check(layout, values)
        if not (layout.rows or layout.gaussian or "epsilon" in layout.used):
            return GammaDraws().draw(rng, values)
        if layout.is_normal:
            return np.asarray(self.drawer(b"", lambda: NormalDraws(layout)).draw(rng, values))
        typical = values._replace(precision=np.exp(np.round(np.log(values.precision))))
        key = b"".join(value.tobytes() for value in typical)
        return np.asarray(self.drawer(key, lambda: ChainDraws(layout, typical)).draw(rng, values))


class NormalDraws:
    """Holds one node of each component to draw the rest, then gives the levels their own prior."""

    def __init__(self, layout: GraphLayout) -> None:
        self.layout, self.members = layout, layout.means.T.sign().tocsr()
        self.squares = {name: rows.T @ rows for name, rows in layout.rows.items()}
        self.held = np.zeros(layout.size)
        self.held[layout.means.indices[layout.means.indptr[:-1]]] = 1
        self.factor = Cholesky(sum(map(abs, self.squares.values()), sparse.eye_array(layout.size)))
        self.strengths: dict[str, float] | None = None

    def draw(self, rng: np.random.Generator, values: GraphParameters) -> np.ndarray:
        layout = self.layout
        strengths = layout.strengths(values._replace(precision=1.0))
        if strengths != self.strengths:
            zero = sparse.csr_array((layout.size, layout.size))
            matrix = sum((strengths[name] * square for name, square in self.squares.items()), zero)
            self.factor.factorise(matrix + sparse.diags_array(self.held * (matrix.max() or 1)))
            self.strengths = strengths
        x = values.centre + self.factor.draw(rng) / np.sqrt(values.precision)
        noise = 0 if layout.pinned else rng.standard_normal(layout.means.shape[0])
        levels = values.level_mean + values.level_sd * noise
        return np.asarray(x + self.members @ (levels - layout.means @ (x - layout.log_areas)))


class ChainDraws(TunedChain):
    def __init__(self, layout: GraphLayout, values: GraphParameters) -> None:
        super().__init__(values.precision)
        strengths = layout.strengths(values._replace(precision=1.0))
        field = Form((layout.size,), {(): sparse.eye_array(layout.size, layout.size + 1).tocsr()})
        terms = layout.terms(field, values, {name: (v, (0,)) for name, v in strengths.items()})
        scalars = np.array([values.precision], float)
        self.sampler = BlockSampler(terms, layout.graph.adjacency, scalars, MOVES, self.rng)
        self.sampler.climb(layout.start(values))
        self.sampler.scatter()
        self.warm_up(BlockEnsemble(self.sampler, TUNING_DRAWS))

    def advance(self, sweeps: int) -> np.ndarray:
        for _ in range(sweeps):
            sweep(self.sampler.handle, self.sampler.frame, False)
        return self.sampler.x.copy()

    def restart(self, x: np.ndarray, precision: float) -> None:
        self.sampler.x[:] = x
        if precision != self.sampler.scalars[0]:
            self.sampler.set_scalars(np.array([precision], float))
            fit_frame(self.sampler.handle, self.sampler.frame)
