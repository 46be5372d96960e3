"""Self-tuning Metropolis proposals for a few real numbers together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pymc_mrf.mcmc.tables import TableProposal

TAIL_DF = 6
WALK_ACCEPTANCE = 0.3
LARGEST_TABLE = 2


@dataclass
class JointProposal:
    """A random walk, and jumps from a Student t, both shaped by the values seen in warm-up."""

    size: int
    walk_scale: float = 0.3
    jump_acceptance: float = 0.0
    overshoot: float = 0.0
    """Jumps aim this far across the centre, by a step that leaves the Student t invariant."""
    centre: np.ndarray | None = None
    table: TableProposal | None = None
    seen: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.root = self.inverse = np.eye(self.size)

    def walk(self, value: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Return a proposal and its log Hastings ratio."""
        return value + self.root.dot(self.walk_scale * rng.standard_normal(self.size)), 0.0

    def jump(self, value: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Return a proposal and its log Hastings ratio."""
        if self.table:
            return self.table.jump(value, self.overshoot, rng)
        old, shape = self.inverse.dot(value - self.centre), (TAIL_DF + self.size) / 2
        before = TAIL_DF + old.dot(old)
        variance = (1 - self.overshoot**2) * before / (2 * rng.standard_gamma(shape))
        new = math.sqrt(variance) * rng.standard_normal(self.size) - self.overshoot * old
        return self.centre + self.root.dot(new), shape * math.log((TAIL_DF + new.dot(new)) / before)

    def tune(self, jumped: bool, probability: float, gain: float) -> None:
        if jumped:
            self.jump_acceptance += gain * (probability - self.jump_acceptance)
        else:
            self.walk_scale *= math.exp(gain * (probability - WALK_ACCEPTANCE))

    def tabulate(self, log_densities: Callable[[np.ndarray], list[float]]) -> None:
        """Jump by a mixture of these densities from now on. See `LARGEST_TABLE`."""
        if self.centre is not None:
            self.table = TableProposal(log_densities, self.centre, self.root)

    def refit(self) -> None:
        recent = np.array(self.seen[len(self.seen) // 3 :])
        if len(np.unique(recent, axis=0)) < 4 * self.size + 4:
            return
        covariance = np.atleast_2d(np.cov(recent.T))
        root = np.linalg.cholesky(covariance + np.diag(np.diag(covariance)) / len(recent))
        if self.centre is None:
            self.walk_scale = 2.0 / math.sqrt(self.size)
        self.centre, self.root, self.inverse = recent.mean(axis=0), root, np.linalg.inv(root)
