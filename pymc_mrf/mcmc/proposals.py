"""Self-tuning Metropolis proposals for a few real numbers together."""

import math
from collections.abc import Callable, Iterable
from operator import sub

import numpy as np

from pymc_mrf.mcmc.tables import AxisTables, Table, nodes, tabulate

TAIL_DF = 5
WALK_ACCEPTANCE = 0.4
OVERSHOOT = 0.6
"""More would raise the bulk ESS further, but at the cost of spreads and tails."""
POOR_TABLE = 0.5
"""The acceptance below which a table is given up."""


class Proposal:
    """A random walk, and jumps from a Student t or a table, all shaped during warm-up.

    Values are lists, since NumPy's overhead on so few numbers would rival a sweep.
    """

    def __init__(self, indices: Iterable[int]) -> None:
        """It changes these entries of a vector."""
        self.indices = [int(i) for i in indices]
        self.size = len(self.indices)
        self.axis, self.walk_scales = 0, [0.5] * self.size
        """Walks take the columns of `root` in turn, since at first their scales are unknown."""
        self.jump_acceptance = 0.0
        self.overshoot = 0.0
        """Jumps aim this far across the centre, by a step that leaves their source invariant."""
        self.centre: list[float] = []
        """Empty until enough values have been seen to jump by."""
        self.root = self.inverse = np.eye(self.size).tolist()
        self.table: Table | AxisTables | None = None
        self.seen: list[np.ndarray] = []

    def change(self, vector: np.ndarray, jumps: bool, rng: np.random.Generator) -> float:
        """Put a proposal in `vector`, and return its log Hastings ratio."""
        old = [*map(vector.item, self.indices)]
        if not jumps:
            self.axis, steps = (self.axis + 1) % self.size, [0.0] * self.size
            steps[self.axis] = self.walk_scales[self.axis] * rng.standard_normal()
            new, log_ratio = self._coloured(old, steps), 0.0
        elif self.table:
            new, log_ratio = self.table.jump(old, self.overshoot, rng)
        else:
            new, log_ratio = self._student_jump(old, rng)
        for i, value in zip(self.indices, new, strict=True):
            vector[i] = value
        return log_ratio

    def tune(self, jumped: bool, probability: float, gain: float) -> None:
        if jumped:
            self.jump_acceptance += gain * (probability - self.jump_acceptance)
        else:
            self.walk_scales[self.axis] *= math.exp(gain * (probability - WALK_ACCEPTANCE))

    def profile(self, vector: np.ndarray, log_densities: Callable[[], list[float]]) -> np.ndarray:
        """Return some log densities of `vector`, along the last axis, at the nodes of a table."""

        def at(node: np.ndarray) -> list[float]:
            vector[self.indices] = node
            return log_densities()

        kept = vector.copy()
        places = nodes(np.array(self.centre), np.array(self.root), kept[self.indices])
        logs = np.apply_along_axis(at, -1, places)
        vector[:] = kept
        return logs

    def tabulate(self, logs: np.ndarray) -> None:
        """Jump by a mixture of the densities in a `profile` from now on."""
        self.table = tabulate(logs, np.array(self.centre), np.array(self.root))

    def refit(self) -> None:
        if self.jump_acceptance < POOR_TABLE:
            self.table = None
        recent = np.array(self.seen[len(self.seen) // 3 :])
        if len(np.unique(recent, axis=0)) < 4 * self.size + 4:
            return
        covariance = np.atleast_2d(np.cov(recent.T))
        root = np.linalg.cholesky(covariance + np.diag(np.diag(covariance)) / len(recent))
        if not self.centre:
            self.walk_scales = [2.0] * self.size
        self.centre = recent.mean(axis=0).tolist()
        self.root, self.inverse = root.tolist(), np.linalg.inv(root).tolist()

    def _student_jump(
        self, old: list[float], rng: np.random.Generator
    ) -> tuple[list[float], float]:
        scores = [math.sumprod(row, map(sub, old, self.centre)) for row in self.inverse]
        shape, before = (TAIL_DF + self.size) / 2, TAIL_DF + math.sumprod(scores, scores)
        spread = math.sqrt((1 - self.overshoot**2) * before / (2 * rng.standard_gamma(shape)))
        new = [spread * rng.standard_normal() - self.overshoot * score for score in scores]
        log_ratio = shape * math.log((TAIL_DF + math.sumprod(new, new)) / before)
        return self._coloured(self.centre, new), log_ratio

    def _coloured(self, start: list[float], scores: list[float]) -> list[float]:
        return [x + math.sumprod(row, scores) for x, row in zip(start, self.root, strict=True)]
