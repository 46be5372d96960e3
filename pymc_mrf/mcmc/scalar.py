"""Self-tuning Metropolis proposals for one real number, or two."""

import math
from bisect import bisect
from dataclasses import dataclass, field

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr, softmax

TARGET_ACCEPTANCE = 0.4
TAIL_DF = 4
OVERSHOOT = 0.6
"""More would raise the bulk ESS further, but at the cost of spreads and tails."""
PROFILE_GRID = np.linspace(-6, 6, 19)
"""Where to measure a log density, in standard deviations."""
SCORE_STEP, SCORE_REACH = 0.1, 4.0


@dataclass
class RandomWalk:
    scale: float = 0.5

    def propose(self, value: float, rng: np.random.Generator) -> tuple[float, float]:
        """Return a proposal and its log Hastings ratio."""
        return value + self.scale * rng.standard_normal(), 0.0

    def tune(self, probability: float, gain: float) -> None:
        self.scale *= math.exp(gain * (probability - TARGET_ACCEPTANCE))


class Quantiles:
    """A piecewise linear map from a standard normal score to a value, and back."""

    def __init__(self, grid: np.ndarray, log_densities: np.ndarray) -> None:
        """Follow the mean of some densities, whose logs on the `grid` are the rows."""
        density = softmax(np.nan_to_num(log_densities, nan=-np.inf), axis=1).mean(axis=0)
        edges = np.linspace(grid[0], grid[-1], 601)
        logs = CubicSpline(grid, np.log(density + 1e-12))((edges[1:] + edges[:-1]) / 2)
        scores = np.arange(-SCORE_REACH, SCORE_REACH + SCORE_STEP / 2, SCORE_STEP)
        knots = np.interp(ndtr(scores), np.append(0, softmax(logs).cumsum()), edges)
        self.knots, self.slopes = knots[:-1].tolist(), (np.diff(knots) / SCORE_STEP).tolist()

    def score(self, value: float) -> tuple[float, float]:
        """Return the score, and the map's slope there."""
        i = bisect(self.knots, value, 1) - 1
        slope = self.slopes[i]
        return i * SCORE_STEP - SCORE_REACH + (value - self.knots[i]) / slope, slope

    def value(self, score: float) -> tuple[float, float]:
        """Return the value, and the map's slope there."""
        i = min(max(int((score + SCORE_REACH) / SCORE_STEP), 0), len(self.knots) - 1)
        slope = self.slopes[i]
        return self.knots[i] + (score + SCORE_REACH - i * SCORE_STEP) * slope, slope


@dataclass
class Independent:
    """Draws from a distribution fitted during warm-up: near-independent where they are accepted.

    That is a Student t, unless the target's own `quantiles` have been measured.
    """

    centre: float = 0.0
    scale: float = 0.0
    acceptance: float = 0.0
    antithetic: bool = False
    """Propose on the far side of the centre, by a step that leaves the fitted normal invariant."""
    """How far across, once the `quantiles` are known."""
    seen: list[float] = field(default_factory=list)
    profiles: list[list[float]] = field(default_factory=list)
    """Log densities on the `grid`, each given one state of all else."""
    quantiles: Quantiles | None = None
    twists: list[float] = field(default_factory=list)
    """Mixed second derivatives of the log density with a partner's, in standard deviations."""
    correlation: float = 0.0

    @property
    def grid(self) -> np.ndarray:
        return self.centre + self.scale * PROFILE_GRID

    def propose(self, value: float, rng: np.random.Generator) -> tuple[float, float]:
        """Return a proposal and its log Hastings ratio."""
        if self.quantiles is not None:
            old, old_slope = self.quantiles.score(value)
            new = _across(old, OVERSHOOT * self.antithetic, rng)
            value, slope = self.quantiles.value(new)
            return value, (new * new - old * old) / 2 + math.log(slope / old_slope)
        old = (value - self.centre) / self.scale
        if self.antithetic:
            new = _across(old, OVERSHOOT, rng)
            return self.centre + self.scale * new, (new**2 - old**2) / 2
        new = rng.standard_t(TAIL_DF)
        ratio = (TAIL_DF + 1) / 2 * math.log((TAIL_DF + new**2) / (TAIL_DF + old**2))
        return self.centre + self.scale * new, ratio

    def propose_with(
        self, partner: "Independent", value: float, other: float, rng: np.random.Generator
    ) -> tuple[float, float, float]:
        """Return proposals for both, whose scores are correlated, and their log Hastings ratio."""
        assert self.quantiles is not None and partner.quantiles is not None
        (u, slope), (v, other_slope) = self.quantiles.score(value), partner.quantiles.score(other)
        rho, overshoot = self.correlation, OVERSHOOT * self.antithetic
        apart = math.sqrt(1 - rho * rho)
        w, before = (v - rho * u) / apart, slope * other_slope
        new_u, new_w = _across(u, overshoot, rng), _across(w, overshoot, rng)
        value, slope = self.quantiles.value(new_u)
        other, other_slope = partner.quantiles.value(rho * new_u + apart * new_w)
        squares = new_u * new_u + new_w * new_w - u * u - w * w
        return value, other, squares / 2 + math.log(slope * other_slope / before)

    def tune(self, probability: float, gain: float) -> None:
        self.acceptance += gain * (probability - self.acceptance)

    def refit(self) -> None:
        if self.profiles:
            self.quantiles, self.profiles = Quantiles(self.grid, np.array(self.profiles)), []
        elif self.acceptance < 0.5:
            self.quantiles = None
        if self.twists:
            # Under a normal, the twist is rho / (1 - rho^2).
            twist, self.twists = float(np.median(self.twists)), []
            self.correlation = float(np.clip(2 * twist / (1 + math.hypot(1, 2 * twist)), -0.9, 0.9))
        recent = self.seen[len(self.seen) // 3 :]
        self.centre, self.scale = float(np.mean(recent)), float(np.std(recent))


def _across(score: float, overshoot: float, rng: np.random.Generator) -> float:
    """Return the next score of a chain that leaves the standard normal invariant."""
    return math.sqrt(1 - overshoot * overshoot) * rng.standard_normal() - overshoot * score
