"""A sparse block and its hyperparameters, swept and tuned together."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.field.names import SMOOTHING
from pymc_mrf.field.sparse.moves.frames import fit_frame, place
from pymc_mrf.field.sparse.moves.sweep import sweep
from pymc_mrf.field.sparse.sampler import BlockSampler
from pymc_mrf.field.tuning import Tuner, probed
from pymc_mrf.mcmc.adaptation import REFITS, Warmup
from pymc_mrf.mcmc.proposals import Proposal
from pymc_mrf.mcmc.tables import LARGEST_TABLE

LARGEST_GROUP = 4
# Early in the warm-up the hyperparameters travel, and the expansion must keep up.
EARLY, EARLY_REFITS = 0.15, 5
TABULATED_FROM, TABLE_DRAWS = 100, 16
EMPTY_VARIANCE = 9.0
SHELF_BYTES = 400e6
SHELVED_FROM = 30_000
"""The entries of a factor that is dear enough to keep."""


class Hyperparameters(NamedTuple):
    theta: np.ndarray
    drives: np.ndarray
    """Which of them enter the scalars."""
    evaluate: Callable[[], tuple[np.ndarray, float]]
    """Returns the scalars at `theta`, and the terms that the compiled moves leave out."""


class Shelf:
    """Frames at even steps of the one hyperparameter that shapes them, each factorised once."""

    def __init__(self, sampler: BlockSampler, hyper: Hyperparameters) -> None:
        self.sampler, self.hyper, self.index = sampler, hyper, int(np.argmax(hyper.drives))
        self.capacity = max(int(SHELF_BYTES / 8 / sampler.pattern.panel_starts[-1]), 3)
        self.frames: dict[int, Any] = {}
        self.spacing = 1.0

    def respace(self) -> None:
        """Space the frames so that the nearest one is as good as the exact one."""
        here = self.hyper.theta[self.index]
        changes = [np.abs(self._multipliers(here + step)) + 1e-300 for step in (0.01, 0)]
        sensitivity = np.abs(np.log(np.divide(*changes))).max() / 0.01
        self.spacing, self.frames = 1 / math.sqrt(self.sampler.x.size) / max(sensitivity, 1), {}

    def nearest(self) -> Any:
        """Return the frame for `theta`. The sampler's scalars must be set afterwards."""
        step = round(self.hyper.theta[self.index] / self.spacing)
        if step not in self.frames:
            idle = [key for key, frame in self.frames.items() if frame is not self.sampler.frame]
            farthest = max(idle, key=lambda key: abs(key - step), default=step)
            is_full = len(self.frames) >= self.capacity
            self.frames[step] = self.frames.pop(farthest) if is_full else self.sampler.new_frame()
            self._multipliers(step * self.spacing)
            fit_frame(self.sampler.handle, self.frames[step])
        return self.frames[step]

    def _multipliers(self, value: float) -> np.ndarray:
        theta = self.hyper.theta
        kept, theta[self.index] = theta[self.index], value
        self.sampler.set_scalars(self.hyper.evaluate()[0])
        theta[self.index] = kept
        return self.sampler.block.work.multipliers.copy()


class BlockEnsemble(Tuner):
    def __init__(
        self, sampler: BlockSampler, tune: int, hyper: Hyperparameters | None = None, draws: int = 0
    ) -> None:
        super().__init__(Warmup(tune, draws), [sampler.tally], sampler.rng)
        self.sampler, self.hyper = sampler, hyper
        drives = np.zeros(0, bool) if hyper is None else hyper.drives
        carries = drives & sampler.enabled[SMOOTHING]
        carried, still = _proposals(carries), _proposals(~carries)
        self.proposals, self._carried = carried + still, len(carried)
        all_carried = bool(carried) and not still
        self.tabulates = all_carried and not sampler.heavy.size and tune >= TABULATED_FROM
        self.warmup.settled = REFITS[-1] if self.tabulates else EARLY + 0.05
        self._probed = probed(sampler.latents.size)
        self.shelf: Shelf | None = None
        is_dear = sampler.pattern.panel_starts[-1] > SHELVED_FROM
        # A nearby frame will not do for a rescaled predictor, whose mean moves by many sds.
        is_plain = not (sampler.heavy.size or sampler.block.target.parts.multiplier.any())
        if hyper and drives.sum() == 1 and is_dear and is_plain:
            self.shelf = Shelf(sampler, hyper)
            self.shelf.respace()
        self.refresh()

    def refresh(self, rebuilt: bool = True) -> None:
        """Bring the target and the frame up to date. `rebuilt` makes the shelved frames stale."""
        sampler = self.sampler
        if rebuilt:
            self.spare = None
            if self.shelf:
                self.shelf.frames = {}
        if self.shelf:
            sampler.frame = self.shelf.nearest()
        if self.hyper:
            scalars, rest = self.hyper.evaluate()
            self.rest = rest + sampler.set_scalars(scalars)
        if not self.shelf:
            fit_frame(sampler.handle, sampler.frame)

    def draw(self) -> None:
        """Advance by one draw."""
        sampler = self.sampler
        for _ in range(self.warmup.sweeps):
            if sampler.heavy.size:
                sampler.draw_local_precisions()
                fit_frame(sampler.handle, sampler.frame)
            value = sweep(sampler.handle, sampler.frame, self._carried > 0)
            for i, proposal in enumerate(self.proposals):
                if i == self._carried:
                    value = sampler.log_density(sampler.x)
                if proposal.centre:
                    value = self._try(proposal, True, i < self._carried, value)
                if self.rng.random() < 2 * (1 - 2 * proposal.jump_acceptance):
                    value = self._try(proposal, False, i < self._carried, value)

    def tune(self) -> None:
        """Advance by one draw of the warm-up."""
        sampler, warmup = self.sampler, self.warmup
        self.set_gain(warmup.gain())
        self.draw()
        theta = np.zeros(0) if self.hyper is None else self.hyper.theta
        keep, refit = warmup.advance(np.append(theta, sampler.x[self._probed]))
        is_early = warmup.done < EARLY * warmup.length
        if keep or is_early:
            sampler.observe(sampler.x)
        self.learn(theta, refit)
        if refit or (is_early and warmup.done % EARLY_REFITS == 0):
            sampler.adapt()
            if self.shelf:
                self.shelf.respace()
            self.refresh()
            if self.tabulates and refit and warmup.done >= warmup.length / 2:
                self._tabulate()
        elif self.tabulates and sampler.is_small and warmup.done == warmup.length:
            # The first table was placed by a slow walk, and may be askew. But tables along the
            # axes that were given up have met a correlation, which new ones would meet as well.
            is_kept = all(proposal.table for proposal in self.proposals)
            if is_kept or theta.size <= LARGEST_TABLE:
                self._tabulate()

    def set_tuning(self, name: str, value: float) -> None:
        self.sampler.tuning[name] = value

    def may_overshoot(self) -> bool:
        """From deep in an empty tail it leads to the wall, which costs more than it gains."""
        return super().may_overshoot() and self.sampler.tuning["widest"] < EMPTY_VARIANCE

    def snapshot(self) -> list[Any]:
        """Return all that warm-up has learnt."""
        spacing = self.shelf and self.shelf.spacing
        return [self.warmup, self.gain, self.proposals, spacing, self.sampler.snapshot()]

    def restore(self, snapshot: Sequence[Any]) -> None:
        self.warmup, self.gain, self.proposals, spacing, learnt = snapshot
        if self.shelf:
            self.shelf.spacing = spacing
        self.sampler.restore(learnt)
        self.refresh()

    def _tabulate(self) -> None:
        """Guide the jumps by the hyperparameters' density given each of a few whitened fields."""
        sampler, hyper = self.sampler, self.hyper
        if hyper is None or not all(proposal.centre for proposal in self.proposals):
            return
        if hyper.theta.size <= LARGEST_TABLE:
            # The nodes of a grid are the same in every state, so each frame serves all the fields.
            profiles = [self._profiles(hyper, TABLE_DRAWS * (3 if sampler.is_small else 1))]
        else:
            profiles = [self._profiles(hyper, 1) for _ in range(TABLE_DRAWS)]
        for proposal, logs in zip(self.proposals, zip(*profiles, strict=True), strict=True):
            proposal.tabulate(np.concatenate(logs, axis=-1))

    def _profiles(self, hyper: Hyperparameters, count: int) -> list[np.ndarray]:
        """Draw some whitened fields, and return each proposal's `profile` given them."""
        sampler, frame, fields = self.sampler, self.sampler.new_frame(), []
        for _ in range(count):
            self.draw()
            fields.append(sampler.block.work.z.copy())

        def log_densities() -> list[float]:
            scalars, rest = hyper.evaluate()
            rest += sampler.set_scalars(scalars)
            fit_frame(sampler.handle, frame)
            return [rest + sampler.log_whitened(field, frame) for field in fields]

        profiles = [proposal.profile(hyper.theta, log_densities) for proposal in self.proposals]
        self.refresh(rebuilt=False)
        return profiles

    def _try(self, proposal: Proposal, jumps: bool, carry: bool, value: float) -> float:
        """Make one Metropolis update. `value` and the result are compiled log densities.

        Given the field, its precision is pinned by fine wiggles about which the data say nothing.
        So a proposal carries the field along, holding its whitened coordinates still.
        """
        sampler, hyper = self.sampler, self.hyper
        assert hyper is not None
        old, old_scalars = hyper.theta.copy(), sampler.scalars
        hastings = proposal.change(hyper.theta, jumps, self.rng)
        frame = self.shelf.nearest() if carry and self.shelf else None
        scalars, rest = hyper.evaluate()
        rest += sampler.set_scalars(scalars)
        if not carry:
            proposed = sampler.log_density(sampler.x)
        else:
            if frame is None:
                frame = self.spare = self.spare or sampler.new_frame()
                fit_frame(sampler.handle, frame)
            proposed = place(sampler.handle, frame)
        if not self.accepts(proposal, jumps, hastings + proposed + rest - value - self.rest):
            hyper.theta[:] = old
            sampler.set_scalars(old_scalars)
            return value
        self.rest = rest
        if carry:
            sampler.x[:] = sampler.block.trial
            sampler.frame, self.spare = frame, sampler.frame
        elif hyper.drives[proposal.indices].any():
            self.refresh(rebuilt=False)
        return proposed


def _proposals(chosen: np.ndarray) -> list[Proposal]:
    indices = np.flatnonzero(chosen)
    groups = np.array_split(indices, -(-indices.size // LARGEST_GROUP)) if indices.size else []
    return [Proposal(group) for group in groups]
