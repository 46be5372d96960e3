"""One chain of a step intensity: its warm-up, and its draws with or without foreign terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from pymc_mrf.changepoints import proposal
from pymc_mrf.changepoints.moves import collapsed, plain
from pymc_mrf.changepoints.moves.state import KNOT, Events, Steps, Values, load
from pymc_mrf.mcmc.adaptation import Warmup
from pymc_mrf.mcmc.compiled import pack

STATS = ("changes_jump_accept", "changes_shift_accept")
# Fewer would cost less than `pm.sample` spends on recording the draw.
LEAST_SWEEPS = 4
# The search for changes is over in the first part of the warm-up, which sweeps more.
SEARCH_SHARE, SEARCH_SWEEPS = 0.1, 100
PROBES = 16


class Prior(NamedTuple):
    log_weights: np.ndarray
    """Of k = 0, 1, and so on to the cap."""
    hyperprior: np.ndarray


def unwatched(window: tuple[float, float]) -> Events:
    return Events(False, np.array(window), np.zeros(2), np.zeros(2))


class Chain:
    """Owns the compiled state, and writes each draw into `values`."""

    def __init__(
        self, events: Events, values: Values, prior: Prior, rng: np.random.Generator
    ) -> None:
        size = prior.log_weights.size
        self.steps = Steps(
            events,
            values,
            knots=np.zeros(size + 1, KNOT),
            spare=np.zeros(2, KNOT),
            k=np.zeros(1, np.int64),
            rising=rng.random(1) < 0.5,
            log_prior=np.zeros(size),
            plain_chances=np.zeros((size, 2)),
            hyperprior=prior.hyperprior.copy(),
            constant=np.zeros(1),
            quantiles=np.zeros(proposal.CELLS + 1),
            log_densities=np.zeros(proposal.CELLS),
            tally=np.zeros((2, 2)),
            rng=rng,
        )
        self.handle = pack(self.steps)
        self.window = events.edges[0], events.edges[-1]
        self.suspected = proposal.suspects(events, size)
        self.set_prior(prior)
        self.aim(np.zeros(0))

    def set_prior(self, prior: Prior) -> None:
        """This takes effect at the next `load`."""
        uniforms = 2 * np.arange(prior.log_weights.size) + 1
        constants = gammaln(uniforms + 1) - uniforms * np.log(self.window[1] - self.window[0])
        self.steps.log_prior[:] = prior.log_weights + constants
        self.steps.plain_chances[:] = plain.jump_chances(prior.log_weights)
        self.steps.hyperprior[:] = prior.hyperprior

    def aim(self, seen: np.ndarray) -> None:
        """Propose new changes near those `seen`."""
        self.set_quantiles(proposal.quantiles(*self.window, suspected=self.suspected, seen=seen))

    def set_quantiles(self, quantiles: np.ndarray) -> None:
        self.steps.quantiles[:] = quantiles
        with np.errstate(divide="ignore"):
            self.steps.log_densities[:] = -np.log(proposal.CELLS * np.diff(quantiles))
        load(self.handle)

    def probe(self) -> np.ndarray:
        """Return label-free quantities whose mixing sets the sweeps in a draw."""
        steps, values = self.steps, self.steps.values
        times = steps.quantiles[proposal.CELLS // (2 * PROBES) :: proposal.CELLS // PROBES]
        heights = values.heights[np.searchsorted(values.positions[: values.k[0]], times)]
        # Ties in k would be ranked by time, and look like a trend.
        return np.concatenate([heights, values.shape, values.k + steps.rng.random()])


class StepsRun:
    def __init__(
        self,
        chain: Chain,
        refresh: Callable[[], None],
        advance: Callable[[Any, int], None],
        warmup: Warmup,
    ) -> None:
        """`refresh` takes in what other steps have changed. `advance` makes some sweeps."""
        self.chain, self.refresh, self.advance, self.warmup = chain, refresh, advance, warmup
        self.seen: list[np.ndarray] = []

    def read(self, changed: set[str]) -> None:
        self.refresh()

    def tune(self) -> None:
        warmup, values = self.warmup, self.chain.steps.values
        if self.advance is collapsed.advance and warmup.done < SEARCH_SHARE * warmup.length:
            self.advance(self.chain.handle, SEARCH_SWEEPS)
        self.draw()
        self.seen.append(values.positions[: values.k[0]].copy())
        if warmup.advance(self.chain.probe())[1]:
            self._aim()

    def stop_tuning(self) -> None:
        self._aim()
        self.seen = []
        self.chain.steps.tally[:] = 0

    def _aim(self) -> None:
        if self.seen:
            self.chain.aim(np.concatenate(self.seen[len(self.seen) // 4 :]))

    def draw(self) -> None:
        self.advance(self.chain.handle, self.warmup.sweeps)

    def stats(self) -> dict[str, float]:
        tally = self.chain.steps.tally.tolist()
        rates = {name: hits / (n or 1) for name, (n, hits) in zip(STATS, tally, strict=True)}
        return rates | {"changes_sweeps": self.warmup.sweeps}

    def snapshot(self) -> Any:
        steps = self.chain.steps
        return self.warmup, self.seen, steps.quantiles.copy(), steps.rising.copy()

    def resume(self, snapshot: Any) -> None:
        self.warmup, self.seen, quantiles, self.chain.steps.rising[:] = snapshot
        self.chain.set_quantiles(quantiles)


def screened(chain: Chain, log_rest: Callable[[], float]) -> Callable[[Any, int], None]:
    """Return sweeps of plain moves, each of which the rest of the model may still refuse."""
    steps = chain.steps
    state = [steps.knots.view(np.int64), steps.k, steps.constant, *steps.values]

    def advance(handle: Any, count: int) -> None:
        current, kept = log_rest(), [array.copy() for array in state]
        for threshold in steps.rng.standard_exponential(count * plain.MOVES_PER_SWEEP):
            if not plain.propose(handle):
                continue
            proposed = log_rest()
            if accepted := threshold > current - proposed:
                current = proposed
            for array, copy in zip(state, kept, strict=True):
                np.copyto(*((copy, array) if accepted else (array, copy)))

    return advance
