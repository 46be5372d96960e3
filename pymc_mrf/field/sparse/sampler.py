"""One sparse block's chain: it owns the compiled moves' arrays, finds its start and tunes them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from pymc_mrf.field.expansion import Density
from pymc_mrf.field.names import GIBBS, HAMILTONIAN, MOVES, SEGMENT
from pymc_mrf.field.sparse.moves.frames import fit_frame, place
from pymc_mrf.field.sparse.moves.state import TUNING, Block, Frame
from pymc_mrf.field.sparse.moves.target import log_target, predict, set_scalars
from pymc_mrf.field.sparse.system import GUIDE, System, Term
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.hamiltonian import TURN
from pymc_mrf.mcmc.responses import BINOMIAL, POISSON
from pymc_mrf.mcmc.sparse import SparseFactor

ACCEPTANCE = 0.85
# In a small block one more step costs little beside recording a draw.
FEW_LATENTS, FEW_ROWS, CHEAP_ACCEPTANCE = 300, 2000, 0.94
MAX_NEWTON_STEPS = 100
PIN_STIFFNESS = 1e4
"""A pin's precision, as a multiple of what the other terms say about its level."""
PROBES = 4
WIDE_VARIANCE = 0.01
"""Of a predictor, above which its term's curvature varies enough to matter."""


class BlockSampler:
    """Kernels take `handle` and `frame`, and update `x` in place."""

    system: System
    latents: np.ndarray
    """The part of `x` that the model has variables for."""
    _sums: list[np.ndarray]
    _foreign_force: np.ndarray

    def __init__(
        self,
        terms: Sequence[Term],
        adjacency: sparse.csr_array,
        scalars: np.ndarray,
        moves: Collection[str],
        rng: np.random.Generator,
        foreign: Density | None = None,
    ) -> None:
        self.adjacency, self.rng, self.foreign = adjacency, rng, foreign
        self.enabled = np.array([move in moves for move in MOVES])
        self._callback = self._call_foreign
        system = self._system(terms)
        is_few = adjacency.shape[0] < FEW_LATENTS and system.family.size < FEW_ROWS
        self.is_small = is_few and foreign is None
        acceptance = CHEAP_ACCEPTANCE if self.is_small else ACCEPTANCE
        self._tuning = np.array([(0, 0.5, TURN, acceptance, 0, 2.4, 0)], TUNING)
        self.tuning, self.tally = self._tuning[0], np.zeros((2, len(MOVES)))
        self._build(system, scalars)
        self._share_effort()

    def set_terms(self, terms: Sequence[Term], scalars: np.ndarray) -> None:
        """Take new values for the terms. The expansion is kept if its rows are the same."""
        system, old = self._system(terms), self.block
        if system.has_layout_of(self.system):
            pins = slice(system.target.pins)
            system.target.precision.base[pins] = old.target.precision.base[pins]
            self.system = system
            self._install(old._replace(target=system.target), scalars)
        else:
            latents = self.latents.copy()
            self._build(system, scalars)
            # The frame must not depend on the state, so it starts from a fixed point.
            self.climb(np.zeros(latents.size))
            self.latents[:] = latents

    def set_scalars(self, scalars: np.ndarray) -> float:
        """Move the target, but not the frame; return the normal rows' normalising terms."""
        self.scalars = scalars
        return set_scalars(self.handle, scalars)

    def new_frame(self) -> Any:
        factor = SparseFactor.empty(self.pattern, self.block.expansion.dense.size)
        return pack(Frame(factor, np.zeros(self.system.size), np.zeros(1)))

    def log_density(self, x: np.ndarray) -> float:
        return log_target(self.handle, x)

    def log_whitened(self, z: np.ndarray, frame: Any) -> float:
        """Return the log density of `z` in `frame`, and leave its state in `block.trial`."""
        self.block.work.z[:] = z
        return place(self.handle, frame)

    def settle(self) -> None:
        """After the latents were set from outside, put them on their pins and draw the totals."""
        self._pin(self.x)
        self._set_totals(self.x, self.rng.standard_gamma)

    def climb(self, start: np.ndarray) -> None:
        """Fit the expansion at the mode, by damped Newton steps from these latents."""
        x = np.pad(start, (0, self.system.size - start.size))
        self._pin(x)
        self._set_totals(x, np.asarray)
        value = self.log_density(x)
        for _ in range(MAX_NEWTON_STEPS if np.isfinite(value) else 0):
            self.observe(x)
            self.adapt()
            fit_frame(self.handle, self.frame)
            step = self._place(np.zeros(x.size)) - x
            for _ in range(40):
                if (reached := self.log_density(x + step)) > value:
                    break
                step /= 2
            else:
                break
            x, gain, value = x + step, reached - value, reached
            if gain < 1e-2:
                break

    def scatter(self) -> None:
        """Move to a draw from the frame, pulled in until the target finds it plausible."""
        mode = self.block.expansion.point
        step = self._place(self.rng.standard_normal(mode.size)) - mode
        floor = self.log_density(mode) - mode.size - 5
        while np.isfinite(step).all() and step.any() and not self.log_density(mode + step) > floor:
            step /= 2
        self.x[:] = mode + np.nan_to_num(step, posinf=0, neginf=0)

    def draw_local_precisions(self) -> None:
        """Heavy tails are normal rows whose patches have gamma-distributed precisions."""
        target, rows, (patch, size, df) = self.block.target, self.heavy, self._patches
        predict(self._target, self.x, self.block.work.predictor)
        misses = self.block.work.predictor[rows] - target.normal.value[rows]
        scaled = self._plain * self.block.work.multipliers[target.precision.multiplier[rows]]
        roughness = np.bincount(patch, scaled * misses**2, size.size)
        local = 2 * self.rng.standard_gamma((df + size) / 2) / (df + roughness)
        target.precision.base[rows] = self._plain * local[patch]
        self.set_scalars(self.scalars)

    def observe(self, x: np.ndarray) -> None:
        """Keep the rows' terms at `x` for the next `adapt`."""
        self.log_density(x)
        work = self.block.work
        seen = [np.ones(1), x, work.predictor, work.score, work.information]
        seen += [work.predictor**2, work.predictor * work.score]
        self._sums = [a + b for a, b in zip(self._sums or [np.zeros(1)] * 7, seen, strict=True)]
        if self.foreign is not None:
            self._foreign_force += self.block.target.foreign.gradient

    def adapt(self) -> None:
        """Refit the expansion to the states observed since the last call. Frames go stale."""
        count = self._sums[0]
        point, predictor, score, information, square, product = (t / count for t in self._sums[1:])
        # An empty cell's mean curvature is all due to rare visits to its wall, and would make the
        # frame too narrow. The slope of its score on its predictor gives the right variance.
        variance, covariance = square - predictor**2, product - predictor * score
        wide = (variance > WIDE_VARIANCE) & np.isin(self.system.family, (POISSON, BINOMIAL))
        self.tuning["widest"] = variance[wide].max(initial=0)
        information[wide] = np.maximum(-covariance[wide] / variance[wide], 0)
        matrix, expansion = self.system.matrix(), self.block.expansion
        if self.foreign is not None:
            guides = self.system.family == GUIDE
            rows = matrix[guides][:, : self.latents.size]
            score[guides] = _shares(rows.T, self._foreign_force / count)
            information[guides] = self._probe(rows, point[: self.latents.size])
        self._sums, self._foreign_force = [], np.zeros(self.latents.size)
        expansion.point[:], expansion.weights[:] = point, information
        expansion.pull[:] = score + information * predictor
        pins = self.block.target.pins
        levels = matrix[pins:] @ (matrix[:pins] != 0).T
        curvature, force = information[pins:] @ levels**2, score[pins:] @ levels
        self.block.target.precision.base[:pins] = PIN_STIFFNESS * (1 + curvature) + 100 * force**2
        self._weigh(self.scalars)
        self._share_effort()

    def snapshot(self) -> list[np.ndarray]:
        """Return all that warm-up has learnt."""
        return [array.copy() for array in self._learnt()]

    def restore(self, snapshot: list[np.ndarray]) -> None:
        for array, saved in zip(self._learnt(), snapshot, strict=True):
            array[:] = saved
        self._weigh(self.scalars)

    def _learnt(self) -> list[np.ndarray]:
        pins = self.block.target.precision.base[: self.block.target.pins]
        return [*self.block.expansion[:3], pins, self._tuning.view(float), self.tally]

    def _system(self, terms: Sequence[Term]) -> System:
        return System(terms, self.adjacency.shape[0], id(self._callback) if self.foreign else 0)

    def _build(self, system: System, scalars: np.ndarray) -> None:
        self.system, (self.pattern, expansion) = system, system.analyse()
        self.x, work = np.zeros(system.size), system.work(expansion.dense.size)
        self.latents = self.x[: self.adjacency.shape[0]]
        self._sums = []
        self._foreign_force = np.zeros(self.latents.size)
        state = self.x, np.zeros(system.size), system.target, expansion
        block = Block(
            *state, system.neighbourhood(self.adjacency), work, self._tuning, self.tally, self.rng
        )
        self._install(block, scalars)
        self.frame = self.new_frame()

    def _install(self, block: Block, scalars: np.ndarray) -> None:
        self._target = pack(block.target)
        self.block, self.handle = block, pack(block._replace(target=self._target))
        self.heavy, self._patches = self.system.heavy_rows()
        self._plain = block.target.precision.base[self.heavy]
        self._weigh(scalars)

    def _weigh(self, scalars: np.ndarray) -> None:
        """Bring up to date all that a frame reads, after a change to the terms or the expansion."""
        self.set_scalars(scalars)
        if (values := self.block.expansion.factored).size:
            precision = self.system.factoring.precision(self.block.expansion.weights)
            values[:] = 0
            values[self.pattern.slots(*precision.coords)] = precision.data

    def _share_effort(self) -> None:
        """Spend more on local moves the further the target is from its Gaussian."""
        size, steps = self.system.size, min(TURN / self.tuning["step_size"], 100)
        rates = np.array([1, min(size, 100), size, 1, 0], float)
        if self.enabled[HAMILTONIAN]:
            rates[1:4] = steps / 100
            if self.foreign is None:
                rates[GIBBS] += size * np.clip((steps - 16) / 40, 0, 1)
                rates[SEGMENT] *= 2
        self.tuning["rate"] = rates * self.enabled

    def _place(self, z: np.ndarray) -> np.ndarray:
        self.log_whitened(z, self.frame)
        return self.block.trial.copy()

    def _pin(self, x: np.ndarray) -> None:
        near, target = self.block.neighbourhood, self.block.target
        means = np.bincount(near.pin + 1, near.share * x, target.pins + 1)
        x -= np.append(0, means[1:] - target.normal.value[: target.pins])[near.pin + 1]

    def _set_totals(self, x: np.ndarray, from_counts: Any) -> None:
        """Given the latents, each multinomial's total is gamma distributed."""
        latents, poisson = self.latents.size, self.system.family == POISSON
        if x.size == latents:
            return
        x[latents:], responses = 0, self.block.target.poisson
        self.log_density(x)
        shared = (self.system.total[poisson] >= 0) & (responses.size > 0)
        sample = self.system.total[poisson][shared] - latents
        log_sums = np.full(x.size - latents, -np.inf)
        np.logaddexp.at(log_sums, sample, self.block.work.predictor[poisson][shared])
        x[latents:] = np.log(from_counts(np.bincount(sample, responses.value[shared]))) - log_sums

    def _probe(self, rows: sparse.csr_array, x: np.ndarray) -> np.ndarray:
        """Return the guides' weights that best explain how the foreign gradient changes."""
        assert self.foreign is not None
        blocks, changes = [], []
        for nudge in np.random.default_rng(0).choice([-1e-3, 1e-3], (PROBES, x.size)):
            blocks.append(rows.T * (rows @ nudge))
            changes.append(self.foreign(x - nudge)[1] / 2)
            changes[-1] -= self.foreign(x + nudge)[1] / 2
        return np.maximum(_shares(sparse.vstack(blocks), np.concatenate(changes)), 1e-6)

    def _call_foreign(self) -> None:
        assert self.foreign is not None
        buffers = self.block.target.foreign
        buffers.value[0], buffers.gradient[:] = self.foreign(buffers.x)


def _shares(matrix: sparse.sparray, total: np.ndarray) -> np.ndarray:
    """Solve `matrix @ shares = total` by least squares, with every equation on one scale."""
    scale = 1 / np.sqrt(matrix.power(2).sum(axis=1) + 1e-300)
    total = np.nan_to_num(total, posinf=0, neginf=0) * (scale < 1e100)
    return np.asarray(lsqr(sparse.diags_array(scale) @ matrix, scale * total, iter_lim=100)[0])
