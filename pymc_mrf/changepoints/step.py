"""`ChangepointJump`, the step method of a `StepIntensity`."""

from copy import deepcopy
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pymc import Model
from pymc.step_methods import STEP_METHODS
from pytensor.graph.basic import Variable

from pymc_mrf.changepoints.distribution import FAMILY
from pymc_mrf.changepoints.likelihoods import Counts, Times
from pymc_mrf.changepoints.moves import collapsed, plain
from pymc_mrf.changepoints.moves.state import Events, Values, load
from pymc_mrf.changepoints.runs import (
    LEAST_SWEEPS,
    STATS,
    Chain,
    Prior,
    StepsRun,
    screened,
    unwatched,
)
from pymc_mrf.mcmc.adaptation import Warmup
from pymc_mrf.mcmc.blocks import Block, BlockStep, law_of, parameters_of
from pymc_mrf.mcmc.graphs import Reader
from pymc_mrf.mcmc.step import Point

ROLES = ("k", "positions", "heights")
MOVES = ("collapsed", "plain")


class ChangepointJump(BlockStep):
    """The reversible-jump step that `pm.sample` assigns to a `StepIntensity`.

    If one `EventTimes` or `PeriodCounts` is all that depends on the block, the heights are
    integrated out of every move. Any other term is evaluated by PyTensor after each of Green's
    plain moves, which is exact but far slower.

    Parameters
    ----------
    vars : list, optional
        Any variable of each block to update. By default, all the blocks in the model.
    moves : {"collapsed", "plain"}
        "plain" asks for Green's moves in any model.
    warn_at_cap : bool
        Whether a chain that spends over 1% of its draws at `max_changes` gives a warning.
    """

    name = "changepoint_jump"
    family, roles = FAMILY, ROLES
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {
        **{name: (float, []) for name in STATS},
        "changes_sweeps": (int, []),
    }
    progress: ClassVar = dict(zip(STATS, ("Jumps", "Shifts"), strict=True))

    def plan(
        self, model: Model, block: Block, compile_kwargs: dict[str, Any], moves: str = "collapsed"
    ) -> "StepsPlan":
        if moves not in MOVES:
            raise ValueError(f"moves must be one of {MOVES}; got {moves!r}.")
        return StepsPlan(model, block, compile_kwargs, moves == "plain")


class StepsPlan:
    def __init__(
        self, model: Model, block: Block, compile_kwargs: dict[str, Any], is_plain: bool
    ) -> None:
        parts = block.parts
        self.names = {role: rv.name for role, rv in parts.items()}
        self.positions: Any = law_of(parts["positions"])
        self.learned = "shape" in parts
        if self.learned != ("rate" in parts):
            raise ValueError("To fix the heights' shape or rate, give height_prior=(shape, rate).")
        self.is_plain = is_plain or len(block.children) > 1
        own = block.likelihood(model, ROLES, Times if self.is_plain else (Times, Counts))
        foreign = [term for term in block.children if term is not own]
        self.is_plain |= bool(foreign)
        self.rest = Reader([model.logp(foreign)], compile_kwargs) if foreign else None
        self.law: Any = None if own is None else law_of(own)
        self.observed = Reader([] if own is None else [model.rvs_to_values[own]])
        inputs: list[Variable] = parameters_of(parts["k"])
        if self.learned:
            inputs += parameters_of(parts["shape"]) + parameters_of(parts["rate"])
        else:
            inputs += parameters_of(parts["heights"])[1:]
        self.prior = Reader.of(model, inputs, compile_kwargs)
        self.exposure = Reader.of(
            model, [0 if own is None else own.owner.inputs[-1]], compile_kwargs
        )

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> StepsRun:
        arrays = {role: point[name].reshape(-1) for role, name in self.names.items()}
        values = Values(**{"shape": np.ones(1), "rate": np.ones(1)} | arrays)
        prior = self._read_prior(point, values)
        self._check_start(values, prior)
        if learnt is None and self.rest is None and tune:
            self._disperse(values, rng)
        chain = Chain(self._events(point), values, prior, rng)
        advance = plain.advance if self.is_plain else collapsed.advance
        if rest := self.rest:
            advance = screened(chain, lambda: float(rest(point)[0]))
        warmup = Warmup(tune, draws, sweeps=LEAST_SWEEPS)
        run = StepsRun(chain, partial(self._refresh, point, chain), advance, warmup)
        if learnt is not None:
            run.resume(deepcopy(learnt))
        return run

    def _events(self, point: Point) -> Events:
        if self.law is None:
            return unwatched(self.positions.window)
        return self.law.events(*self.observed(point), *self.exposure(point))

    def _read_prior(self, point: Point, values: Values) -> Prior:
        log_weights, *rest = self.prior(point)
        if not (np.isfinite(log_weights).all() and min(rest) > 0):
            raise ValueError("mean_changes, height_prior and typical_rate must stay positive.")
        if not self.learned:
            values.shape[0], values.rate[0] = rest
        return Prior(log_weights, np.array(rest if self.learned else [], float))

    def _refresh(self, point: Point, chain: Chain) -> None:
        if self.prior.names:
            chain.set_prior(self._read_prior(point, chain.steps.values))
        if self.exposure.names:
            chain.steps.events.exposure[:] = self._events(point).exposure
        load(chain.handle)

    def _check_start(self, values: Values, prior: Prior) -> None:
        (start, end), k = self.positions.window, values.k[0]
        gaps = np.diff([start, *values.positions[:k], end])
        levels = np.concatenate([values.heights[: k + 1], values.shape, values.rate])
        if not (0 <= k < prior.log_weights.size and np.all(gaps > 0) and np.all(levels > 0)):
            raise ValueError(
                f"The start of {self.names['k']} = {k} needs that many increasing positions inside "
                "the window, and positive heights. Correct the initial values."
            )

    def _disperse(self, values: Values, rng: np.random.Generator) -> None:
        """Replace the default start, which has even steps of one height."""
        k, cap = values.k[0], values.positions.size
        if np.ptp(values.heights[: k + 1]) == 0:
            values.k[0] = rng.integers(min(2 * k + 2, cap) + 1)
            values.positions[:] = self.positions.draw(rng, values.k[0])
            values.heights[: values.k[0] + 1] = values.heights[0]


STEP_METHODS.append(ChangepointJump)
