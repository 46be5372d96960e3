"""The warm-up schedule, and the measure of mixing that sets the sweeps in a draw."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

REFITS = (0.04, 0.1, 0.2, 0.35, 0.55)
RETHINS = (0.2, 0.5, 1.0)
POINTS_PER_REFIT = 100
MAX_SWEEPS = 200
# R-hat stays under 1.01 while a chain's draws span this many autocorrelation times.
TIMES_PER_CHAIN = 500
TOLERATED_TIMES = (1.8, 5.0)


@dataclass
class Warmup:
    """Counts the draws of a warm-up, and says what is due at each."""

    length: int
    draws: int = 0
    """How many are to follow the warm-up."""
    done: int = 0
    sweeps: int = 1
    """Per draw. It never falls below where it starts."""
    time: float = 1.0
    """The longest autocorrelation time last measured, in sweeps."""
    settled: float = 0.0
    """The share of the warm-up after which mixing is worth measuring."""
    probes: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._refits = sorted({0, *(max(int(part * self.length), 5) for part in REFITS)})
        self._tolerated = float(np.clip(self.draws / TIMES_PER_CHAIN, *TOLERATED_TIMES))
        self._fewest = self.sweeps
        self._rethins = {int(part * self.length) for part in RETHINS}

    def gain(self) -> float:
        """Return the size of the tuning steps, which starts afresh at each refit."""
        since = self.done - max(refit for refit in self._refits if refit <= self.done)
        return float(1.5 / (since * self.sweeps + 2) ** 0.7)

    def advance(self, probe: np.ndarray) -> tuple[bool, bool]:
        """Count a draw. Return whether to keep it for the next refit, and whether that is due."""
        self.done += 1
        if self.done > max(self._refits[1], self.settled * self.length):
            self.probes.append(probe)
        if self.done in self._rethins and len(self.probes) >= 50:
            self._rethin()
        later = [refit for refit in self._refits if refit >= self.done]
        if not later:
            return False, False
        span = later[0] - self._refits[-len(later) - 1]
        stride = -(-span // POINTS_PER_REFIT)
        return (later[0] - self.done) % stride == 0, later[0] == self.done

    def has_room(self) -> bool:
        """Whether R-hat would still pass if the autocorrelation time were doubled."""
        return self.done >= 100 and self.sweeps == 1 and 2 * max(self.time, 1.2) <= self._tolerated

    def _rethin(self) -> None:
        time = autocorrelation_time(np.array(self.probes))
        self.probes = []
        # An AR(1) chain with time t in sweeps has coth(sweeps / t) in draws.
        self.time = self.sweeps / np.arctanh(1 / max(time, 1.05))
        wanted = np.ceil(self.time * np.arctanh(1 / self._tolerated))
        # An early measure may be of the drift before the frame fits.
        most = MAX_SWEEPS if self.done == self.length else min(3 * self.sweeps, MAX_SWEEPS)
        self.sweeps = int(np.clip(wanted, self._fewest, most))


def autocorrelation_time(draws: np.ndarray) -> float:
    """Return the longest time among the columns and their squares, on the normal-score scale.

    Only lags that stand clear of noise count, or the maximum over columns would be noise.
    """
    count = len(draws)
    scores = ndtri((draws.argsort(axis=0, kind="stable").argsort(axis=0) + 0.5) / count)
    series = np.hstack([scores, np.abs(scores)])[:, np.tile(np.ptp(draws, axis=0) > 0, 2)]
    power = np.abs(np.fft.rfft(series - series.mean(axis=0), 2 * count, axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: count // 2]
    correlation = covariance[1:] / covariance[0]
    clear = np.cumprod(correlation > 2.5 / np.sqrt(count), axis=0)
    return float(1 + 2 * (clear * correlation).sum(axis=0).max(initial=0))
