"""A sparse block and its hyperparameters, swept and tuned together."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.field.names import ACCEPTANCE_STATS, SMOOTHING
from pymc_mrf.field.sparse.moves.frames import fit_frame, place
from pymc_mrf.field.sparse.moves.sweep import sweep
from pymc_mrf.field.sparse.sampler import BlockSampler
from pymc_mrf.mcmc.adaptation import REFITS, Warmup
from pymc_mrf.mcmc.hamiltonian import LONG_TURN
from pymc_mrf.mcmc.proposals import LARGEST_TABLE, JointProposal
from pymc_mrf.mcmc.scalar import OVERSHOOT

PROBES = 24
LARGEST_GROUP = 4
# Early in the warm-up the hyperparameters travel, and the expansion must keep up.
EARLY, EARLY_REFITS = 0.15, 5
TABULATED_FROM, TABLE_DRAWS = 100, 16
CAREFUL_SHARE, CAREFUL_BELOW = 0.1, 1.0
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


class BlockEnsemble:
    def __init__(
        self, sampler: BlockSampler, tune: int, hyper: Hyperparameters | None = None, draws: int = 0
    ) -> None:
        self.sampler, self.hyper, self.warmup = sampler, hyper, Warmup(tune, draws)
        self.rng, self.gain = sampler.rng, 0.0
        drives = np.zeros(0, bool) if hyper is None else hyper.drives
        carries = drives & sampler.enabled[SMOOTHING]
        self.carried, self.still = _groups(carries), _groups(~carries)
        self.proposals = [JointProposal(group.size) for group in self.carried + self.still]
        self.tabulates = (
            [group.size <= LARGEST_TABLE for group in self.carried] == [True]
            and not (self.still or sampler.heavy.size)
            and tune >= TABULATED_FROM
        )
        self.warmup.settled = REFITS[-1] if self.tabulates else EARLY + 0.05
        self._careful = False
        self._probed = np.unique(np.linspace(0, sampler.latents.size - 1, PROBES).astype(int))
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
            if self._careful and self.rng.random() < CAREFUL_SHARE:
                value = self._sweep_carefully()
            else:
                value = sweep(sampler.handle, sampler.frame, bool(self.carried))
            for group, proposal in zip(self.carried, self.proposals, strict=False):
                value = self._move(group, proposal, True, value)
            if self.still:
                value = sampler.log_density(sampler.x)
                for group, proposal in zip(
                    self.still, self.proposals[len(self.carried) :], strict=True
                ):
                    value = self._move(group, proposal, False, value)

    def tune(self) -> None:
        """Advance by one draw of the warm-up."""
        sampler, warmup = self.sampler, self.warmup
        self.gain = sampler.tuning["gain"] = warmup.gain()
        self.draw()
        theta = np.zeros(0) if self.hyper is None else self.hyper.theta
        keep, refit = warmup.advance(np.append(theta, sampler.x[self._probed]))
        is_early = warmup.done < EARLY * warmup.length
        if keep or is_early:
            sampler.observe(sampler.x)
        for group, proposal in zip(self.carried + self.still, self.proposals, strict=True):
            proposal.seen.append(theta[group])
            if refit or warmup.done == warmup.length:
                proposal.refit()
        if refit or (is_early and warmup.done % EARLY_REFITS == 0):
            sampler.adapt()
            if self.shelf:
                self.shelf.respace()
            self.refresh()
            if self.tabulates and refit and warmup.done >= warmup.length / 2:
                self._tabulate()
        elif self.tabulates and sampler.is_small and warmup.done == warmup.length:
            self._tabulate()  # The first table was placed by a slow walk, and may be askew.

    def stop_tuning(self) -> None:
        sampler = self.sampler
        self.gain = sampler.tuning["gain"] = 0.0
        self._careful = sampler.tuning["step_size"] < CAREFUL_BELOW
        if self.warmup.has_room():
            sampler.tuning["turn"] = LONG_TURN
            for proposal in self.proposals:
                proposal.overshoot = OVERSHOOT
        sampler.tally[:] *= 1 / np.maximum(sampler.tally[1], 1)

    def stats(self) -> dict[str, float]:
        means = [
            a / n if n else math.nan for a, n in zip(*self.sampler.tally.tolist(), strict=True)
        ]
        return dict(zip(ACCEPTANCE_STATS, means, strict=True)) | {"mrf_sweeps": self.warmup.sweeps}

    def snapshot(self) -> list[Any]:
        """Return all that warm-up has learnt."""
        spacing = self.shelf and self.shelf.spacing
        return [self.warmup, self.gain, self.proposals, spacing, self.sampler.snapshot()]

    def restore(self, snapshot: Sequence[Any]) -> None:
        self.warmup, self.gain, self.proposals, spacing, learnt = snapshot
        if self.shelf:
            self.shelf.spacing = spacing
        self.sampler.restore(learnt)
        self._careful = not self.gain and self.sampler.tuning["step_size"] < CAREFUL_BELOW
        self.refresh()

    def _sweep_carefully(self) -> float:
        """Sweep in shorter steps, which free a chain from an empty cell's steep wall."""
        tuning, usual = self.sampler.tuning, self.sampler.tuning["step_size"]
        tuning["step_size"] = usual / 3
        value = sweep(self.sampler.handle, self.sampler.frame, bool(self.carried))
        tuning["step_size"] = usual
        return float(value)

    def _tabulate(self) -> None:
        """Guide the jumps by the hyperparameters' density given each of a few whitened fields."""
        sampler, hyper = self.sampler, self.hyper
        assert hyper is not None
        z, frame, fields = sampler.block.work.z, sampler.new_frame(), []
        for _ in range(TABLE_DRAWS * (3 if sampler.is_small else 1)):
            self.draw()
            fields.append(z.copy())

        def log_densities(theta: np.ndarray) -> list[float]:
            hyper.theta[:] = theta
            scalars, rest = hyper.evaluate()
            rest += sampler.set_scalars(scalars)
            fit_frame(sampler.handle, frame)
            return [rest + sampler.log_whitened(field, frame) for field in fields]

        kept = hyper.theta.copy()
        self.proposals[0].tabulate(log_densities)
        hyper.theta[:] = kept
        self.refresh(rebuilt=False)

    def _move(self, group: np.ndarray, proposal: JointProposal, carry: bool, value: float) -> float:
        if proposal.centre is not None:
            value = self._try(group, proposal, True, carry, value)
        if self.rng.random() < 2 * (1 - 2 * proposal.jump_acceptance):
            value = self._try(group, proposal, False, carry, value)
        return value

    def _try(
        self, group: np.ndarray, proposal: JointProposal, jumps: bool, carry: bool, value: float
    ) -> float:
        """Make one Metropolis update of a group. `value` and the result are compiled log densities.

        Given the field, its precision is pinned by fine wiggles about which the data say nothing.
        So a proposal carries the field along, holding its whitened coordinates still.
        """
        sampler, hyper = self.sampler, self.hyper
        assert hyper is not None
        old, old_scalars = hyper.theta[group], sampler.scalars
        hyper.theta[group], log_ratio = (proposal.jump if jumps else proposal.walk)(old, self.rng)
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
        log_ratio += proposed + rest - value - self.rest
        probability = math.exp(min(log_ratio, 0)) if math.isfinite(log_ratio) else 0.0
        sampler.tally[0, SMOOTHING] += probability
        sampler.tally[1, SMOOTHING] += 1
        if self.gain:
            proposal.tune(jumps, probability, self.gain)
        if self.rng.random() >= probability:
            hyper.theta[group] = old
            sampler.set_scalars(old_scalars)
            return value
        self.rest = rest
        if carry:
            sampler.x[:] = sampler.block.trial
            sampler.frame, self.spare = frame, sampler.frame
        elif hyper.drives[group].any():
            self.refresh(rebuilt=False)
        return proposed


def _groups(chosen: np.ndarray) -> list[np.ndarray]:
    indices = np.flatnonzero(chosen)
    return np.array_split(indices, -(-indices.size // LARGEST_GROUP)) if indices.size else []
