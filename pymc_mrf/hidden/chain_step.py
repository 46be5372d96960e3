"""`ForwardBackward`, the step method of a `HiddenChain`."""

from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from pymc import Model
from pymc.step_methods import STEP_METHODS

from pymc_mrf.hidden.chain_series import StateCounts, StateValues
from pymc_mrf.hidden.moves.chain_gibbs import advance
from pymc_mrf.hidden.moves.chain_state import Chain, Regimes, Series, Values, load, refilter
from pymc_mrf.mcmc.adaptation import MAX_SWEEPS, Warmup
from pymc_mrf.mcmc.blocks import Block, BlockStep, law_of, parameters_of
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.graphs import Reader, is_random
from pymc_mrf.mcmc.step import Point

# The least sweeps in a draw of a hundred periods. Fewer would cost less than recording the draw,
# and an unknown k mixes too slowly for warm-up to measure it from them.
LEAST_SWEEPS = {"fixed": 4, "unknown": 40}
MOST_PERIODS_A_DRAW = 400_000
SEARCH_SHARE, SEARCH_SWEEPS, CLEAR_GAIN = 0.15, 10, 5.0


class ForwardBackward(BlockStep):
    """The step that `pm.sample` assigns to a `HiddenChain`.

    It draws the whole path by forward filtering and backward sampling, then the parameters given
    the path. States are split, merged, added and removed with the path summed out.

    Parameters
    ----------
    vars : list, optional
        Any variable of each block to update. By default, all the blocks in the model.
    warn_at_cap : bool
        Whether a chain that spends over 1% of its draws at `max_states` gives a warning.
    """

    name = "forward_backward"
    family, roles = "HiddenChain", ("transition", "path")
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {
        "chain_jump_accept": (float, []),
        "chain_sweeps": (int, []),
    }
    progress: ClassVar = {"chain_jump_accept": "Jumps"}

    def plan(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> "ChainPlan":
        return ChainPlan(model, block, compile_kwargs)


class ChainPlan:
    def __init__(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> None:
        parts = block.parts
        self.is_normal = "rates" not in parts
        levels = ["means", "sigmas"] if self.is_normal else ["rates"]
        k, stickiness = parameters_of(parts["transition"])
        if not set(levels) <= set(parts) or ("k" not in parts and is_random(k)):
            raise ValueError(
                "ForwardBackward updates all of a HiddenChain together, but some of it is observed "
                "or fixed. Say what is known in the block's arguments instead."
            )
        own = block.likelihood(model, ["path", *levels], (StateCounts, StateValues))
        if foreign := [term for term in block.children if term is not own]:
            raise ValueError(
                f"{foreign[0]} depends on a HiddenChain, whose step can only sum over the paths of "
                "one observed ChainCounts or ChainValues. Put covariates in their exposure or "
                "offset, and use pm.Deterministic for derived quantities."
            )
        self.names = {"level" if role == levels[0] else role: rv.name for role, rv in parts.items()}
        self.law: Any = None if own is None else law_of(own)
        priors = [stickiness, *(v for role in levels for v in parameters_of(parts[role])[1:])]
        self.prior, self.k = Reader.of(model, priors, compile_kwargs), Reader.of(model, [k], {})
        self.log_weights = Reader(parameters_of(parts["k"]) if "k" in parts else [])
        self.observed = Reader([] if own is None else [model.rvs_to_values[own]])
        self.extra = Reader.of(model, [] if own is None else own.owner.inputs[-1:], compile_kwargs)

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> "ChainRun":
        arrays = {role: point[name] for role, name in self.names.items()}
        arrays["k"] = arrays["k"].reshape(1) if "k" in arrays else np.array(self.k(point))
        values = Values(**{"sigmas": np.ones(arrays["level"].size)} | arrays)
        _check_start(values, self.is_normal)
        series, is_fixed = self.series(point), "k" not in self.names
        if learnt is None and tune:
            _disperse(values, series, is_fixed, rng)
        least = (
            LEAST_SWEEPS["fixed" if is_fixed else "unknown"] * min(100 / values.path.size, 1) ** 0.4
        )
        warmup = deepcopy(learnt) or Warmup(tune, draws, sweeps=max(round(least), 1))
        chain = new_chain(series, values, is_fixed, self.read_prior(point), rng)
        if not is_fixed:
            chain.log_weights[:] = self.log_weights(point)[0]
        return ChainRun(self, point, chain, warmup)

    def series(self, point: Point) -> Series:
        if self.law is None:
            nothing = np.zeros(point[self.names["path"]].size)
            return Series.of(self.is_normal, 0.0, nothing, nothing)
        return self.law.series(*self.observed(point), *self.extra(point))

    def read_prior(self, point: Point) -> np.ndarray:
        prior = np.array(self.prior(point), float)
        if not (prior[0] >= 0 and prior[1 + self.is_normal :].min() > 0):
            raise ValueError(
                "A HiddenChain's stickiness, and its priors' scales, must stay positive."
            )
        return prior


def new_chain(
    series: Series, values: Values, is_fixed: bool, prior: np.ndarray, rng: np.random.Generator
) -> Chain:
    cap = values.level.size
    return Chain(
        series,
        values,
        current=Regimes.empty(cap),
        between=Regimes.empty(cap),
        proposed=Regimes.empty(cap),
        is_fixed=is_fixed,
        log_weights=np.zeros(cap),
        prior=prior,
        log_likelihood=np.zeros(1),
        emission=np.zeros(series.value.size * cap),
        filtered=np.zeros(series.row.size * cap),
        rolling=np.zeros(2 * cap),
        work=np.zeros((cap, cap)),
        switches=np.zeros((cap, cap), np.int64),
        sums=np.zeros((cap, 3)),
        tally=np.zeros(2),
        rng=rng,
    )


def _check_start(values: Values, is_normal: bool) -> None:
    k = values.k[0]
    rows, scales = values.transition[:k, :k], values.sigmas if is_normal else values.level
    if not (
        1 <= k <= values.level.size
        and np.all(rows > 0)
        and np.allclose(rows.sum(axis=1), 1)
        and np.all(scales[:k] > 0)
        and np.all(np.diff(values.level[:k]) >= 0)
    ):
        raise ValueError(
            f"The start of a HiddenChain with k = {k} needs positive transition rows that add up "
            "to one, and its states in order of rate or mean. Correct the initial values."
        )


def _disperse(values: Values, series: Series, is_fixed: bool, rng: np.random.Generator) -> None:
    """Replace the default start, whose states are all alike, by states spread over the data."""
    levels = _observed_levels(series)
    if np.ptp(values.level[: values.k[0]]) or not levels.size:
        return
    k = values.k[0] = values.k[0] if is_fixed else rng.integers(values.level.size) + 1
    values.sigmas[:k] = levels.std() / k or values.sigmas[0]
    _restart(values, np.quantile(levels, (np.arange(k) + rng.random(k)) / k))


def _observed_levels(series: Series) -> np.ndarray:
    seen = series.exposure > 0
    return (series.value[seen] + (0 if series.is_normal else 0.5)) / series.exposure[seen]


def _restart(values: Values, levels: np.ndarray) -> None:
    k, order = levels.size, levels.argsort()
    values.level[:k], values.sigmas[:k] = levels[order], values.sigmas[order]
    values.transition[:k, :k] = 0.8 * np.eye(k) + 0.2 / k


class ChainRun:
    def __init__(self, plan: ChainPlan, point: Point, chain: Chain, warmup: Warmup) -> None:
        self.plan, self.point, self.warmup = plan, point, warmup
        self.most_sweeps = int(np.clip(MOST_PERIODS_A_DRAW // chain.series.row.size, 1, MAX_SWEEPS))
        self._take(chain)

    def _take(self, chain: Chain) -> None:
        self.chain, self.handle = chain, pack(chain)
        load(self.handle)

    def read(self, changed: set[str]) -> None:
        self.chain.prior[:] = self.plan.read_prior(self.point)
        if changed.isdisjoint(self.plan.extra.names):
            load(self.handle)
            return
        series = self.plan.series(self.point)
        emission = np.zeros(series.value.size * self.chain.values.level.size)
        self._take(self.chain._replace(series=series, emission=emission))

    def tune(self) -> None:
        if self.warmup.done < SEARCH_SHARE * self.warmup.length:
            self._search()
        self.draw()
        self.warmup.advance(self._probe())
        self.warmup.sweeps = min(self.warmup.sweeps, self.most_sweeps)

    def _search(self) -> None:
        """Move one state to an observed level, and keep what that leads to if it fits far better.

        With clear groups and no state to spare, no exact move leaves a poor grouping.
        """
        chain, values, levels = self.chain, self.chain.values, _observed_levels(self.chain.series)
        if not levels.size:
            return
        refilter(self.handle)
        before, kept = chain.log_likelihood[0], deepcopy(values)
        moved = values.level[: values.k[0]].copy()
        moved[chain.rng.integers(moved.size)] = chain.rng.choice(levels)
        _restart(values, moved)
        load(self.handle)
        advance(self.handle, min(SEARCH_SWEEPS, self.most_sweeps + 1))
        if not chain.log_likelihood[0] > before + CLEAR_GAIN:
            for array, copy in zip(values, kept, strict=True):
                array[...] = copy
            load(self.handle)

    def _probe(self) -> np.ndarray:
        chain, k = self.chain, self.chain.current.k[0]
        level, time = chain.current.level[:k], chain.current.stationary[:k]
        stays = chain.current.transition.diagonal()[:k]
        if chain.is_fixed:
            return np.concatenate([chain.log_likelihood, level, time, stays])
        # Ties in k would be ranked by time, and look like a trend.
        return np.array(
            [*chain.log_likelihood, *level[[0, -1]], time @ stays, k + chain.rng.random()]
        )

    def stop_tuning(self) -> None:
        self.chain.tally[:] = 0

    def draw(self) -> None:
        advance(self.handle, self.warmup.sweeps)

    def stats(self) -> dict[str, float]:
        tries, accepted = self.chain.tally.tolist()
        return {"chain_jump_accept": accepted / (tries or 1), "chain_sweeps": self.warmup.sweeps}

    def snapshot(self) -> Warmup:
        return self.warmup


STEP_METHODS.append(ForwardBackward)
