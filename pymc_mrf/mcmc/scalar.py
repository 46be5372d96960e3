"""Self-tuning Metropolis proposals for one real number."""

import math
from dataclasses import dataclass, field

import numpy as np

TARGET_ACCEPTANCE = 0.4
TAIL_DF = 4
OVERSHOOT = 0.6


@dataclass
class RandomWalk:
    scale: float = 0.5

    def propose(self, value: float, rng: np.random.Generator) -> tuple[float, float]:
        """Return a proposal and its log Hastings ratio."""
        return value + self.scale * rng.standard_normal(), 0.0

    def tune(self, probability: float, gain: float) -> None:
        self.scale *= math.exp(gain * (probability - TARGET_ACCEPTANCE))


@dataclass
class Independent:
    """Draws from a Student t fitted during warm-up: near-independent where they are accepted."""

    centre: float = 0.0
    scale: float = 0.0
    acceptance: float = 0.0
    antithetic: bool = False
    """Propose on the far side of the centre, by a step that leaves the fitted normal invariant."""
    seen: list[float] = field(default_factory=list)

    def propose(self, value: float, rng: np.random.Generator) -> tuple[float, float]:
        """Return a proposal and its log Hastings ratio."""
        old = (value - self.centre) / self.scale
        if self.antithetic:
            new = -OVERSHOOT * old + math.sqrt(1 - OVERSHOOT**2) * rng.standard_normal()
            return self.centre + self.scale * new, (new**2 - old**2) / 2
        new = rng.standard_t(TAIL_DF)
        ratio = (TAIL_DF + 1) / 2 * math.log((TAIL_DF + new**2) / (TAIL_DF + old**2))
        return self.centre + self.scale * new, ratio

    def tune(self, probability: float, gain: float) -> None:
        self.acceptance += gain * (probability - self.acceptance)

    def refit(self) -> None:
        recent = self.seen[len(self.seen) // 3 :]
        self.centre, self.scale = float(np.mean(recent)), float(np.std(recent))
