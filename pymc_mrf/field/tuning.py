"""The tuning and the tallies that the ensembles on lines and on graphs have in common."""

import math

import numpy as np

from pymc_mrf.field.names import ACCEPTANCE_STATS, SMOOTHING
from pymc_mrf.mcmc.adaptation import Warmup
from pymc_mrf.mcmc.hamiltonian import LONG_TURN
from pymc_mrf.mcmc.proposals import OVERSHOOT, Proposal

PROBES = 24


def probed(size: int) -> np.ndarray:
    """Return the entries of a state whose mixing the warm-up measures."""
    return np.linspace(0, size - 1, min(size, PROBES)).round().astype(int)


class Tuner:
    proposals: list[Proposal]
    """Those that learn where the hyperparameters lie."""

    def __init__(self, warmup: Warmup, tallies: list[np.ndarray], rng: np.random.Generator) -> None:
        """Each tally holds, for each kind of move, its summed acceptance and its count."""
        self.warmup, self.tallies, self.rng, self.gain = warmup, tallies, rng, 0.0
        self._smoothing = tallies[0][:, SMOOTHING]

    def set_tuning(self, name: str, value: float) -> None:
        """Set a field in the tuning record of every compiled move."""
        raise NotImplementedError

    def set_gain(self, gain: float) -> None:
        self.gain = gain
        self.set_tuning("gain", gain)

    def learn(self, theta: np.ndarray, refit: bool) -> None:
        """Show the proposals a warm-up draw of the hyperparameters."""
        for proposal in self.proposals:
            proposal.seen.append(theta[proposal.indices])
            if refit or self.warmup.done == self.warmup.length:
                proposal.refit()

    def accepts(self, proposal: Proposal, jumped: bool, log_ratio: float) -> bool:
        """Make, tally and learn from a Metropolis decision on the hyperparameters."""
        probability = math.exp(log_ratio) if log_ratio < 0 else float(log_ratio < math.inf)
        self._smoothing[0] += probability
        self._smoothing[1] += 1
        if self.gain:
            proposal.tune(jumped, probability, self.gain)
        return self.rng.random() < probability

    def may_overshoot(self) -> bool:
        return self.warmup.has_room()

    def stop_tuning(self) -> None:
        self.set_gain(0.0)
        if self.may_overshoot():
            self.set_tuning("turn", LONG_TURN)
            for proposal in self.proposals:
                proposal.overshoot = OVERSHOOT
        for tally in self.tallies:
            tally *= 1 / np.maximum(tally[1], 1)

    def stats(self) -> dict[str, float]:
        """Return each kind of move's mean acceptance, so far in the warm-up or since its end."""
        sums, counts = sum(self.tallies[1:], self.tallies[0]).tolist()
        means = [a / n if n else math.nan for a, n in zip(sums, counts, strict=True)]
        return dict(zip(ACCEPTANCE_STATS, means, strict=True)) | {"mrf_sweeps": self.warmup.sweeps}
