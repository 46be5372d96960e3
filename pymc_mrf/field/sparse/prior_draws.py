"""Independent draws from the prior of a field on a graph."""

from typing import Any

import numpy as np
from scipy import sparse

from pymc_mrf.field.names import MOVES
from pymc_mrf.field.prior_draws import STARTS, TIMES_PER_DRAW, TUNING_DRAWS, GammaDraws
from pymc_mrf.field.sparse.arguments import check
from pymc_mrf.field.sparse.ensemble import BlockEnsemble
from pymc_mrf.field.sparse.layout import GraphLayout, GraphParameters
from pymc_mrf.field.sparse.moves.frames import fit_frame
from pymc_mrf.field.sparse.moves.sweep import sweep
from pymc_mrf.field.sparse.sampler import BlockSampler
from pymc_mrf.mcmc.linear import Form
from pymc_mrf.mcmc.python_rv import Law
from pymc_mrf.mcmc.sparse import Cholesky

MAX_CACHED = 32


class GraphLaw(Law):
    """Draws exactly where that is possible, and otherwise from a chain of the draw's own."""

    def __init__(self, layout: GraphLayout) -> None:
        self.layout = layout
        self._drawers: dict[bytes, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_drawers": {}}

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        layout, values = self.layout, GraphParameters(*map(np.array, parameters))
        check(layout, values)
        if not (layout.rows or layout.gaussian or "epsilon" in layout.used):
            return GammaDraws().draw(rng, values)  # type: ignore[arg-type]
        typical = values._replace(precision=np.exp(np.round(np.log(values.precision))))
        key = b"" if layout.is_normal else b"".join(value.tobytes() for value in typical)
        if key not in self._drawers:
            if len(self._drawers) >= MAX_CACHED:
                self._drawers.pop(next(iter(self._drawers)))
            self._drawers[key] = (
                NormalDraws(layout) if layout.is_normal else ChainDraws(layout, typical)
            )
        return np.asarray(self._drawers[key].draw(rng, values))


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


class ChainDraws:
    """Each draw ends its own chain, begun from one of many states of a tuned one."""

    def __init__(self, layout: GraphLayout, values: GraphParameters) -> None:
        strengths = layout.strengths(values._replace(precision=1.0))
        field = Form((layout.size,), {(): sparse.eye_array(layout.size, layout.size + 1).tocsr()})
        terms = layout.terms(field, values, {name: (v, (0,)) for name, v in strengths.items()})
        # A fixed seed, so that a draw depends on the caller's seed and not on what was cached.
        rng, scalars = np.random.default_rng(0), np.array([values.precision], float)
        self.sampler = BlockSampler(terms, layout.graph.adjacency, scalars, MOVES, rng)
        self.sampler.climb(layout.start(values))
        self.sampler.scatter()
        ensemble = BlockEnsemble(self.sampler, TUNING_DRAWS)
        for _ in range(TUNING_DRAWS):
            ensemble.tune()
        ensemble.stop_tuning()
        self.time, self.precision = max(ensemble.warmup.time, 1.5), values.precision
        self.sweeps = int(np.ceil(TIMES_PER_DRAW * self.time))
        self.starts = [self.advance(self.sweeps) for _ in range(STARTS)]

    def advance(self, sweeps: int) -> np.ndarray:
        for _ in range(sweeps):
            sweep(self.sampler.handle, self.sampler.frame, False)
        return self.sampler.x.copy()

    def draw(self, rng: np.random.Generator, values: GraphParameters) -> np.ndarray:
        sampler = self.sampler
        sampler.x[:] = self.starts[int(rng.random() * STARTS)]
        sampler.rng.bit_generator.state = rng.bit_generator.state
        if values.precision != sampler.scalars[0]:
            sampler.set_scalars(np.array([values.precision], float))
            fit_frame(sampler.handle, sampler.frame)
        return self.advance(self.sweeps * (1 if values.precision == self.precision else 2))
