"""Several fields and their hyperparameters, swept and tuned together."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from pymc_mrf.field.layout import Layout
from pymc_mrf.field.moves.smoothing import accept_smoothing, propose_smoothing
from pymc_mrf.field.moves.sweep import sweep
from pymc_mrf.field.names import SMOOTHING
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.tuning import Tuner, probed
from pymc_mrf.mcmc.adaptation import Warmup
from pymc_mrf.mcmc.compiled import bound
from pymc_mrf.mcmc.proposals import Proposal
from pymc_mrf.mcmc.tables import LARGEST_TABLE

TABULATED_FROM = 200
PROFILES = {1: 12, 2: 6}
"""How many states a table of one scalar, or of two, is measured at."""


class Hyperparameters(Protocol):
    """The scalars that are moved with the fields, and how the model depends on them."""

    theta: np.ndarray
    sees_fields: bool
    """Whether `log_rest` may change as the fields and their coefficients do."""
    drives: Sequence[Sequence[int]]
    """For each scalar, the fields whose precision, centre or noise it enters."""

    def propose(self, field: int, sampler: FieldSampler) -> float:
        """Put a field's centre and noise at `theta` in its spare frame; return its precision."""

    def log_rest(self, fields: Sequence[np.ndarray]) -> float:
        """Return the terms at `theta` that the compiled moves leave out."""


class Ensemble(Tuner):
    still: list[Proposal]
    """The walks that hold the fields still."""

    def __init__(
        self,
        samplers: list[FieldSampler],
        tune: int,
        hyper: Hyperparameters | None = None,
        outputs: Sequence[np.ndarray] = (),
        draws: int = 0,
    ) -> None:
        """`outputs` are kept equal to the fields, for the terms of one that involve another."""
        self._fields = [sampler.x for sampler in samplers]
        self._outputs = list(outputs) or self._fields
        # An unknown mode may sit still for all of a warm-up, and yet have a rival.
        sweeps = max(4 + 200 // s.x.size if s.layout.walls.unimodal else 1 for s in samplers)
        tallies = [sampler.chain.tally for sampler in samplers]
        super().__init__(Warmup(tune, draws, sweeps=sweeps), tallies, samplers[0].chain.rng)
        self.samplers, self.hyper = samplers, hyper
        self._is_alone = hyper is None and len(samplers) == 1 and not samplers[0].coefficients.size
        self._handle = None
        self._rest: float | None = None
        """`log_rest` at `theta`, if the fields do not enter it."""
        self._probed = [probed(sampler.x.size) for sampler in samplers]
        self._plan_moves(hyper.drives if hyper else [])

    def draw(self) -> None:
        """Advance by one draw."""
        if self._is_alone:
            sampler = self.samplers[0]
            if sampler.handle is not self._handle:
                self._handle = sampler.handle
                self._sweeps = bound(sweep, sampler.handle, self.warmup.sweeps)
            self._sweeps()
            self._outputs[0][:] = self._fields[0]
            return
        for _ in range(self.warmup.sweeps):
            for sampler, output in zip(self.samplers, self._outputs, strict=True):
                sampler.sweep()
                output[:] = sampler.x
            if self.hyper is not None:
                self._move_hyperparameters(self.hyper)

    def tune(self) -> None:
        """Advance by one draw of the warm-up."""
        self.set_gain(self.warmup.gain())
        self.draw()
        keep, refit = self.warmup.advance(self._probe())
        for sampler in self.samplers:
            if keep:
                sampler.observe()
            if refit:
                sampler.adapt()
        if self.hyper is not None:
            self.learn(self.hyper.theta, refit)
            if self._tabulates and refit and self.warmup.done >= self.warmup.length / 2:
                self._tabulate(self.hyper)

    def set_tuning(self, name: str, value: float) -> None:
        self._handle = None
        for sampler in self.samplers:
            sampler.set_tuning(name, value)

    def snapshot(self) -> list[Any]:
        """Return all that warm-up has learnt."""
        own = [self.warmup, self.gain, self.proposals, self.still]
        return [own, *(sampler.snapshot() for sampler in self.samplers)]

    def restore(self, snapshot: list[Any]) -> None:
        self.warmup, self.gain, self.proposals, self.still = snapshot[0]
        for sampler, state in zip(self.samplers, snapshot[1:], strict=True):
            sampler.restore(state)

    def _probe(self) -> np.ndarray:
        """Return the hyperparameters, and some cells' log intensity and log probability."""
        parts = [] if self.hyper is None else [self.hyper.theta]
        for sampler, cells in zip(self.samplers, self._probed, strict=True):
            x, top = sampler.x, sampler.x.max()
            parts += [
                x[cells],
                x[cells] - top - np.log(np.exp(x - top).sum()),
                sampler.coefficients,
            ]
        return np.concatenate(parts)

    def _plan_moves(self, drives: Sequence[Sequence[int]]) -> None:
        """Make the proposals that carry fields along, and list the walks that hold them still."""
        groups: dict[tuple[int, ...], list[int]] = {}
        self.still = []
        for j, driven in enumerate(drives):
            repeats = 1
            if driven and self.samplers[0].tuning["enabled"][SMOOTHING]:
                groups.setdefault(tuple(driven), []).append(j)
                repeats = max(_still_moves(self.samplers[i].layout) for i in driven)
            self.still += [Proposal([j])] * repeats
        # With no moves that hold the field still, a carried field leaves a scalar nearly free.
        self._tabulates = self.warmup.length >= TABULATED_FROM and not self.still
        self.proposals = []
        for group in groups.values():
            is_joint = self._tabulates and len(group) <= LARGEST_TABLE
            self.proposals += [Proposal(group)] if is_joint else [Proposal([j]) for j in group]

    def _tabulate(self, hyper: Hyperparameters) -> None:
        """Guide the jumps by the scalars' densities, with each of a few fields carried along."""
        for proposal in [proposal for proposal in self.proposals if proposal.centre]:
            at_theta, profiles = partial(self._log_carried, hyper, proposal.indices[0]), []
            for _ in range(PROFILES[proposal.size]):
                self.draw()
                profiles.append(proposal.profile(hyper.theta, at_theta))
            proposal.tabulate(np.concatenate(profiles, axis=-1))

    def _log_carried(self, hyper: Hyperparameters, j: int) -> list[float]:
        return [sum(self._propose(hyper, j, True))]

    def _move_hyperparameters(self, hyper: Hyperparameters) -> None:
        rest = hyper.log_rest(self._fields) if self._rest is None else self._rest
        for proposal in self.proposals:
            if proposal.centre:
                rest = self._try(hyper, proposal, True, True, rest)
            for _ in range(proposal.size if self.gain else 1):
                if self.gain or self.rng.random() > proposal.jump_acceptance:
                    rest = self._try(hyper, proposal, False, True, rest)
        # These come last, since they integrate out the local precisions that the others use.
        for proposal in self.still:
            rest = self._try(hyper, proposal, False, False, rest)
        self._rest = None if hyper.sees_fields else rest

    def _propose(self, hyper: Hyperparameters, j: int, carry: bool) -> tuple[float, float]:
        """Try `theta` on the fields of scalar j; return their log ratio, and `log_rest` there."""
        log_ratio, fields = 0.0, self._fields.copy()
        for index in hyper.drives[j]:
            sampler = self.samplers[index]
            precision = hyper.propose(index, sampler)
            if not 0 < precision < math.inf:
                return -math.inf, 0.0
            log_ratio += propose_smoothing(sampler.handle, precision, carry)
            fields[index] = sampler.trial
        return log_ratio, hyper.log_rest(fields) if log_ratio > -math.inf else 0.0

    def _try(
        self, hyper: Hyperparameters, proposal: Proposal, jumps: bool, carry: bool, rest: float
    ) -> float:
        """Make one Metropolis update, and return the new `log_rest`."""
        theta, old, j = hyper.theta, hyper.theta.copy(), proposal.indices[0]
        hastings = proposal.change(theta, jumps, self.rng)
        log_ratio, proposed = self._propose(hyper, j, carry)
        if not self.accepts(proposal, jumps, log_ratio + hastings + proposed - rest):
            theta[:] = old
            return rest
        for index in hyper.drives[j]:
            accept_smoothing(self.samplers[index].handle)
            self._outputs[index][:] = self._fields[index]
        return proposed


def _still_moves(layout: Layout) -> int:
    """Return how often a sweep also tries each smoothing parameter with the field held still.

    Walls often block a carried field, and local precisions and cliques drag on it.
    """
    if layout.walls:
        return 2
    return 1 if math.isfinite(layout.df) or layout.cliques else 0
