"""A mixture with the latent values that are drawn from it, under any likelihood of each."""

from typing import Any

import numpy as np
from pymc import Model

from pymc_mrf.mcmc.blocks import Block
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.graphs import Reader
from pymc_mrf.mcmc.step import Point
from pymc_mrf.mixtures.elementwise import likelihood_by_entry
from pymc_mrf.mixtures.moves import latent as moves
from pymc_mrf.mixtures.moves.gibbs import renew
from pymc_mrf.mixtures.moves.sweep import jump_and_allocate, publish
from pymc_mrf.mixtures.runs import OVERHEAD, MixturePlan, MixtureRun

DRAWS_PER_REFIT = 20
BLURRED_JUMPS = 32
"""In a sweep, if no rows are pooled. Pooling buys more of them for the same work."""
POOL_WIDTH, POOL_RATIO = 0.25, 1.2
"""Pooled values differ by this many sds of their noise, and by this factor in its variance."""
quietly = np.errstate(invalid="ignore", over="ignore", divide="ignore")


class LatentPlan(MixturePlan):
    def __init__(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> None:
        super().__init__(model, block, compile_kwargs)
        owned = [model[name] for name in self.owned]
        self.likelihood = Reader([likelihood_by_entry(model, owned)], compile_kwargs)

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> MixtureRun:
        return LatentRun(self, point, rng, tune, draws, learnt)


class OwningRun(MixtureRun):
    """A run that updates latent values too. Their likelihoods are expanded about `reference`."""

    def __init__(self, plan: MixturePlan, point: Point, *arguments: Any) -> None:
        self.point = point
        self.values = self.latent_values(plan.owned)
        self.reference, self.pools = self.values.copy(), np.arange(self.values.size)
        ends = np.cumsum([point[name].size for name in plan.owned])
        self.places = {
            name: slice(end - point[name].size, end)
            for name, end in zip(plan.owned, ends, strict=True)
        }
        super().__init__(plan, point, *arguments)
        self.pool(self.pools)

    def pool(self, keys: np.ndarray) -> None:
        """Let the values of equal key share a row in the jumps."""
        self.pools = np.unique(keys, return_inverse=True)[1]
        self.latent = moves.Latent.of(self.values, self.state, self.pools)
        self.handle = pack(self.latent)
        saving = (self.state.rows + OVERHEAD) / (self.latent.coarse.rows + OVERHEAD)
        self.blurred_jumps = int(BLURRED_JUMPS * saving)

    def read(self, changed: set[str]) -> None:
        self.values[:] = self.latent_values(self.plan.owned)
        super().read(changed)

    def write(self) -> None:
        publish(self.m, self.v)
        for name, place in self.places.items():
            self.point[name][:] = self.values[place]

    def tune(self) -> None:
        super().tune()
        self.reference += (self.values - self.reference) * min(3 / self.warmup.done, 1)
        if self.warmup.done % DRAWS_PER_REFIT == 1:
            self.pool(self._like_rows())

    def _like_rows(self) -> np.ndarray:
        """Return each value's grade of variance and its bin, as a complex number with no units."""
        grade = np.round(np.log(self.latent.variance / self.spread**2) / np.log(POOL_RATIO))
        width = POOL_WIDTH * self.spread * POOL_RATIO ** (grade / 2)
        return np.asarray(np.round((self.latent.guess - self.location) / width) + 1j * grade)

    def snapshot(self) -> Any:
        return super().snapshot() | {"reference": self.reference.copy(), "pools": self.pools}

    def resume(self, learnt: Any) -> None:
        super().resume(learnt)
        if learnt["reference"].size == self.reference.size:
            self.reference[:], self.pools = learnt["reference"], learnt["pools"]


class LatentRun(OwningRun):
    plan: LatentPlan
    most_sweeps, sweep_cost, leniency = 30, 30, 1.0

    @quietly
    def draw(self) -> None:
        self._approximate()
        latent, variance = self.latent, self.latent.variance.copy()
        self.current = self._likelihood(latent.value)
        for _ in range(self.warmup.sweeps):
            self._walk()
            moves.sharpen(self.m, self.handle)
            renew(self.m)
            # Wider proposals, up to the mixture itself, reach what the approximation leaves out.
            latent.variance[:] = variance * self.rng.choice([1, 4, 1e6])
            self._move_each()
            latent.variance[:] = variance
            self._move_all()
            moves.sharpen(self.m, self.handle)
            jump_and_allocate(self.m, self.jumps)
        self.write()

    def _likelihood(self, values: np.ndarray) -> np.ndarray:
        trial = {name: values[place] for name, place in self.places.items()}
        return self.plan.likelihood(self.point | trial)[0]

    def _approximate(self) -> None:
        """Fit a parabola to each likelihood, over about the width that a first one shows."""
        at, flattest = self.reference, (3 * self.spread) ** -2
        step, middle = np.full(at.size, 1e-3 * self.spread), self._likelihood(at)
        for _ in range(2):
            below, above = self._likelihood(at - step), self._likelihood(at + step)
            usable = np.isfinite(below + middle + above)
            precision = np.maximum(
                np.where(usable, 2 * middle - below - above, 0) / step**2, flattest
            )
            score = np.where(usable, above - below, 0) / (2 * step)
            step = np.minimum(0.5 / np.sqrt(precision), 0.03 * self.spread)
        precision = np.maximum(precision, np.abs(score) / (3 * self.spread))
        self.latent.guess[:], self.latent.variance[:] = at + score / precision, 1 / precision

    def _judge_proposal(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the likelihood at the proposal, and the log ratio that the approximation omits."""
        value, proposal, guess, variance, *_ = self.latent
        new = self._likelihood(proposal)
        counted = (value - proposal) * (value + proposal - 2 * guess) / (2 * variance)
        return new, new - self.current - counted

    def _keep(self, new: np.ndarray, log_ratio: Any) -> Any:
        accepted = log_ratio > -self.rng.standard_exponential(np.shape(log_ratio))
        np.copyto(self.latent.value, self.latent.proposal, where=accepted)
        self.current = np.where(accepted, new, self.current)
        return accepted

    def _walk(self) -> None:
        """Move each value by a random walk within its component."""
        value, proposal, _, variance, *_ = self.latent
        label = self.state.label[self.state.label.size - value.size :]
        mean, sigma = self.state.mean[label], self.state.sigma[label]
        step = 3 * self.rng.random() ** 2 / np.sqrt(sigma**-2 + 1 / variance)
        proposal[:] = value + step * self.rng.standard_normal(value.size)
        new = self._likelihood(proposal)
        prior = (value - proposal) * (value + proposal - 2 * mean) / (2 * sigma**2)
        self._keep(new, new - self.current + prior)

    def _move_each(self) -> None:
        moves.blur(self.m, self.handle)
        moves.impute(self.m, self.handle)
        self._keep(*self._judge_proposal())

    def _move_all(self) -> None:
        moves.blur(self.m, self.handle)
        moves.jump_and_impute(self.m, self.handle, self.blurred_jumps)
        new, log_ratio = self._judge_proposal()
        if not self._keep(new, log_ratio.sum()):
            moves.restore_atoms(self.m, self.handle)
