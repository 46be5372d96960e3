"""What the prior draws of fields on lines and on graphs have in common."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from pymc_mrf.mcmc.python_rv import Law

TUNING_DRAWS = 300
STARTS = 64
# An AR(1) chain forgets all but exp(-8) of its start in this many autocorrelation times.
TIMES_PER_DRAW = 4
MAX_CACHED = 64


class CachingLaw[Layout](Law):
    """Draws exactly where that is possible, and otherwise from a chain of the draw's own."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._drawers: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_drawers": {}}

    def drawer(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Return what `make` returned for this key, if that was not long ago."""
        if key not in self._drawers:
            if len(self._drawers) >= MAX_CACHED:
                self._drawers.pop(next(iter(self._drawers)))
            self._drawers[key] = make()
        return self._drawers[key]


class GammaDraws:
    def draw(self, rng: np.random.Generator, values: Any) -> np.ndarray:
        # On the log scale, because a gamma draw with a small shape underflows.
        boost = rng.standard_exponential(values.alpha.size) / values.alpha
        return np.asarray(np.log(rng.standard_gamma(values.alpha + 1) / values.beta) - boost)


class TunedChain:
    """Each draw ends its own chain, begun from one of many states of a tuned one."""

    def __init__(self, precision: float) -> None:
        # A fixed seed, so that a draw depends on the caller's seed and not on what was cached.
        self.rng, self.precision = np.random.default_rng(0), precision

    def advance(self, sweeps: int) -> np.ndarray:
        """Sweep, and return a copy of the state."""
        raise NotImplementedError

    def restart(self, x: np.ndarray, precision: float) -> None:
        raise NotImplementedError

    def warm_up(self, ensemble: Any) -> None:
        while ensemble.warmup.done < ensemble.warmup.length:
            ensemble.tune()
        ensemble.stop_tuning()
        self.time = max(ensemble.warmup.time, 1.5)
        self.sweeps = int(np.ceil(TIMES_PER_DRAW * self.time))
        self.starts = [self.advance(self.sweeps) for _ in range(STARTS)]

    def draw(self, rng: np.random.Generator, values: Any) -> np.ndarray:
        self.restart(self.starts[int(rng.random() * STARTS)], values.precision)
        self.rng.bit_generator.state = rng.bit_generator.state
        return self.advance(self.sweeps * (1 if values.precision == self.precision else 2))
