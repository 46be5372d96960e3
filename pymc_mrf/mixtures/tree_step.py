"""`ConjugateSplits`, the step of a Dirichlet process or Pólya tree on a partition."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pymc.step_methods import STEP_METHODS
from scipy.special import log_expit, log_softmax

from pymc_mrf.mcmc.blocks import Block, BlockStep, parameters_of
from pymc_mrf.mcmc.graphs import Reader
from pymc_mrf.mcmc.step import Point
from pymc_mrf.mixtures.tree import FAMILY, draw_log_odds, log_masses, pairs

PARTIAL_MOVES = 20
TRIALS = 10
ROUNDING_ERROR = 1e-6


class TreePlan:
    def __init__(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> None:
        rv = block.parts["splits"]
        self.name, self.prior = rv.name, Reader.of(model, parameters_of(rv), compile_kwargs)
        logp = model.logp(block.children) if block.children else pt.as_tensor(0.0)
        self.likelihood = Reader([logp], compile_kwargs)

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> "TreeRun":
        return TreeRun(self, point, rng)


class TreeRun:
    """Proposes from the posterior under the counts that the likelihood resembles.

    If the likelihood is that of counts, every proposal is accepted and the draws are independent.
    Any other likelihood gets proposals for some of the splits as well, and random walks, which
    reach the posterior however badly the counts describe it.
    """

    def __init__(self, plan: TreePlan, point: Point, rng: np.random.Generator) -> None:
        self.plan, self.point, self.rng = plan, point, rng
        self.value = point[plan.name]
        self.counts = self._implied_counts()
        self.tried = self.accepted = 0
        self.read(set())
        if not np.isfinite(self.excess):
            raise ValueError(f"The likelihood is zero where {plan.name} starts. Give it initvals.")
        trials = [
            (log_masses(draw_log_odds(rng, self.shapes)), rng.normal()) for _ in range(TRIALS)
        ]
        misses = [abs(self._excess(*trial) - self.excess) for trial in trials]
        self.is_conjugate = np.max(misses) < ROUNDING_ERROR * (1 + self.counts.sum())

    def read(self, changed: set[str]) -> None:
        concentration, shapes = self.plan.prior(self.point)
        self.shapes = concentration * shapes + pairs(self.counts, self.counts.size, np.add)[0]
        sides, self.level = pairs(self.value, self.value.size, np.logaddexp)
        self.log_odds = sides[0] - sides[1]
        self.excess = self._excess(self.value - self.level, self.level)

    def draw(self) -> None:
        self.tried += 1
        self.accepted += self._redraw(1.0)
        for _ in range(0 if self.is_conjugate else PARTIAL_MOVES):
            self._redraw(self.value.size ** -self.rng.random())
            self._walk()

    tune = draw

    def stop_tuning(self) -> None:
        self.tried = self.accepted = 0

    def stats(self) -> Mapping[str, float]:
        return {"tree_accept": self.accepted / self.tried}

    def snapshot(self) -> None:
        return None

    def _likelihood(self, value: np.ndarray) -> float:
        return float(self.plan.likelihood(self.point | {self.plan.name: value})[0])

    def _excess(self, log_p: np.ndarray, level: float) -> float:
        return float(self._likelihood(log_p + level) - self.counts @ log_p)

    def _implied_counts(self) -> np.ndarray:
        """Solve for the counts n that give the likelihood's changes as those of n . log(p)."""
        size = self.value.size
        even = self._likelihood(np.full(size, -np.log(size)))
        raised = [self._likelihood(log_softmax(np.eye(1, size, i)[0])) for i in range(size)]
        gains, fall = np.array(raised) - even, np.log1p((np.e - 1) / size)
        counts = gains + fall * gains.sum() / (1 - size * fall)
        return np.where(np.isfinite(counts) & (counts > ROUNDING_ERROR), counts, 0)

    def _redraw(self, share: float) -> bool:
        """Propose afresh each split, and the level, with probability `share`."""
        chosen = self.rng.random(self.value.size) < share
        log_odds = np.where(chosen[1:], draw_log_odds(self.rng, self.shapes), self.log_odds)
        level = self.rng.standard_normal() if chosen[0] else self.level
        return self._consider(log_odds, level, 0.0)

    def _walk(self) -> None:
        """Move mass between two adjacent stretches, by a step of any size in their log odds."""
        rng, log_p = self.rng, self.value - self.level
        edge, (below, above) = rng.integers(1, log_p.size), log_p.size ** rng.random(2) ** 2
        left, right = log_p[max(edge - int(below), 0) : edge], log_p[edge : edge + int(above)]
        step = 4 * (10 + self.counts.sum()) ** (-(rng.random() ** 2) / 2) * rng.standard_normal()
        masses = np.logaddexp.reduce(left), np.logaddexp.reduce(right)
        gain = np.logaddexp(*masses) - np.logaddexp(masses[0] + step, masses[1])
        left += gain + step
        right += gain
        log_odds = np.subtract(*pairs(log_p, log_p.size, np.logaddexp)[0])
        new, old = (log_expit([odds, -odds]) for odds in (log_odds, self.log_odds))
        self._consider(log_odds, self.level, np.sum(self.shapes * (new - old)))

    def _consider(self, log_odds: np.ndarray, level: float, log_ratio: float) -> bool:
        log_p = log_masses(log_odds)
        excess = self._excess(log_p, level)
        if accepted := log_ratio + excess - self.excess > -self.rng.standard_exponential():
            self.log_odds, self.level, self.excess = log_odds, level, excess
            self.value[:] = log_p + level
        return accepted


class ConjugateSplits(BlockStep):
    """The step that `pm.sample` assigns to a `DirichletProcess` or a `PolyaTree`."""

    name = "conjugate_splits"
    family = FAMILY
    default_tune_steps = 100
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {"tree_accept": (float, [])}
    progress: ClassVar = {"tree_accept": "Accepted"}

    def plan(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> TreePlan:
        return TreePlan(model, block, compile_kwargs)


STEP_METHODS.append(ConjugateSplits)
