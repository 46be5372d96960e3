"""Several fields and their hyperparameters, swept and tuned together."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, Protocol

import numpy as np

from pymc_mrf.field.layout import Layout
from pymc_mrf.field.moves.smoothing import accept_smoothing, propose_smoothing
from pymc_mrf.field.moves.sweep import sweep
from pymc_mrf.field.names import SMOOTHING
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.mcmc.adaptation import REFITS, Warmup
from pymc_mrf.mcmc.compiled import bound
from pymc_mrf.mcmc.hamiltonian import LONG_TURN
from pymc_mrf.mcmc.scalar import Independent, RandomWalk

PROBES = 24
PROFILES = 12
# A joint jump costs one factorisation, but is refused if either of its scalars is misjudged.
JOINT_ACCEPTANCE = 0.75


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


class Ensemble:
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
        self.samplers, self.hyper, self.warmup = samplers, hyper, Warmup(tune, draws, sweeps=sweeps)
        self.rng, self.gain = samplers[0].chain.rng, 0.0
        self._is_alone = hyper is None and len(samplers) == 1 and not samplers[0].coefficients.size
        self._handle = None
        count = 0 if hyper is None else hyper.theta.size
        self.jumps = [Independent() for _ in range(count)]
        self.carried = [RandomWalk() for _ in range(count)]
        self.still = [RandomWalk() for _ in range(count)]
        self._carries = bool(samplers[0].tuning["enabled"][SMOOTHING])
        self._groups: list[list[int]] = []
        self._jumping: list[list[int]] = []
        self._rest: float | None = None
        """`log_rest` at `theta`, if the fields do not enter it."""
        self._walking: list[int] = []
        if hyper is not None:
            self._plan_moves(hyper)
        # With no moves that hold the field still, a carried field leaves a scalar nearly free.
        window = np.linspace(*REFITS[-2:], PROFILES + 2)[1:-1] * tune
        self._profiled = set(window.astype(int) if tune >= 200 and not self._walking else ())
        sizes = [sampler.x.size for sampler in samplers]
        self._probed = [np.linspace(0, k - 1, min(k, PROBES)).round().astype(int) for k in sizes]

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
        self._set_gain(self.warmup.gain())
        self.draw()
        keep, refit = self.warmup.advance(self._probe())
        for sampler in self.samplers:
            if keep:
                sampler.observe()
            if refit:
                sampler.adapt()
        if self.hyper is not None:
            if self.warmup.done in self._profiled:
                self._profile(self.hyper)
            for jump, value in zip(self.jumps, self.hyper.theta, strict=True):
                jump.seen.append(value)
                if refit or self.warmup.done == self.warmup.length:
                    jump.refit()
            self._plan_jumps()

    def stop_tuning(self) -> None:
        self._set_gain(0.0)
        for jump in self.jumps:
            jump.antithetic = self.warmup.has_room()
        for sampler in self.samplers:
            if self.warmup.has_room():
                sampler.set_tuning("turn", LONG_TURN)
            sampler.chain.tally[:] *= 1 / np.maximum(sampler.chain.tally[1], 1)

    def acceptance(self) -> list[float]:
        """Return each kind of move's mean acceptance, so far in the warm-up or since its end."""
        tally = self.samplers[0].chain.tally
        for sampler in self.samplers[1:]:
            tally = tally + sampler.chain.tally
        return [a / n if n else math.nan for a, n in zip(*tally.tolist(), strict=True)]

    def snapshot(self) -> list[Any]:
        """Return all that warm-up has learnt."""
        own = [self.warmup, self.gain, self.jumps, self.carried, self.still]
        return [own, *(sampler.snapshot() for sampler in self.samplers)]

    def restore(self, snapshot: list[Any]) -> None:
        self.warmup, self.gain, self.jumps, self.carried, self.still = snapshot[0]
        self._plan_jumps()
        for sampler, state in zip(self.samplers, snapshot[1:], strict=True):
            sampler.restore(state)

    def _set_gain(self, gain: float) -> None:
        self.gain, self._handle = gain, None
        for sampler in self.samplers:
            sampler.set_tuning("gain", gain)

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

    def _plan_moves(self, hyper: Hyperparameters) -> None:
        """Group the scalars that jump carrying the same fields, and list the still walks."""
        groups: dict[tuple[int, ...], list[int]] = {}
        for j, driven in enumerate(hyper.drives):
            if driven and self._carries:
                groups.setdefault(tuple(driven), []).append(j)
                self._walking += [j] * max(_still_moves(self.samplers[i].layout) for i in driven)
            else:
                self._walking.append(j)
        self._groups = list(groups.values())

    def _profile(self, hyper: Hyperparameters) -> None:
        """Measure the log density of each scalar that jumps, with its fields carried along."""
        for j, jump in enumerate(self.jumps):
            old, heights = hyper.theta[j], []
            for hyper.theta[j] in jump.grid:
                heights.append(sum(self._propose(hyper, j, True)))
            hyper.theta[j] = old
            if jump.scale > 0 and np.isfinite(heights).any():
                jump.profiles.append(heights)
        for pair in (group for group in self._groups if len(group) == 2):
            old, scales, twist = hyper.theta[pair], [self.jumps[j].scale for j in pair], 0.0
            for signs in product((-1, 1), repeat=2):
                hyper.theta[pair] = old + np.multiply(signs, scales)
                twist += math.prod(signs) * float(sum(self._propose(hyper, pair[0], True))) / 4
            hyper.theta[pair] = old
            if math.isfinite(twist):
                self.jumps[pair[0]].twists.append(twist)

    def _plan_jumps(self) -> None:
        """Let two scalars of the same fields jump together, while each is well described."""
        self._jumping, jumps = [], self.jumps
        for group in self._groups:
            close = all(
                jumps[j].quantiles and jumps[j].acceptance > JOINT_ACCEPTANCE for j in group
            )
            apart = [[j] for j in group if jumps[j].scale > 0]
            self._jumping += [group] if close and len(group) == 2 else apart

    def _move_hyperparameters(self, hyper: Hyperparameters) -> None:
        rest = hyper.log_rest(self._fields) if self._rest is None else self._rest
        for group in self._jumping:
            rest = self._try(hyper, group, self.jumps, True, rest)
        for group in self._groups:
            # A joint jump is refused for either scalar, so they share the walks that follow it.
            share = 2 if len(group) == 2 and group in self._jumping else 1
            for j in group:
                if self.gain or share * self.rng.random() < 1 - self.jumps[j].acceptance:
                    rest = self._try(hyper, [j], self.carried, True, rest)
        # These come last, since they integrate out the local precisions that the others use.
        for j in self._walking:
            rest = self._try(hyper, [j], self.still, False, rest)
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
        self,
        hyper: Hyperparameters,
        group: list[int],
        movers: Sequence[RandomWalk | Independent],
        carry: bool,
        rest: float,
    ) -> float:
        """Make a Metropolis update of one scalar, or a jump of two; return the new `log_rest`."""
        theta, old, i, j = hyper.theta, hyper.theta.tolist(), group[0], group[-1]
        if i == j:
            theta[j], hastings = movers[j].propose(old[j], self.rng)
        else:
            first, second = self.jumps[i], self.jumps[j]
            theta[i], theta[j], hastings = first.propose_with(second, old[i], old[j], self.rng)
        log_ratio, proposed = self._propose(hyper, i, carry)
        log_ratio += hastings + proposed - rest
        probability = 0.0 if math.isnan(log_ratio) else math.exp(min(log_ratio, 0))
        tally = self.samplers[0].chain.tally
        tally[0, SMOOTHING] += probability
        tally[1, SMOOTHING] += 1
        for j in group if self.gain else ():
            movers[j].tune(probability, self.gain)
        if self.rng.random() >= probability:
            theta[:] = old
            return rest
        for index in hyper.drives[i]:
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
