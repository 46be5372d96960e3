"""What the step reads from the model about one mixture, and one chain of it."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pytensor.graph.basic import Variable

from pymc_mrf.mcmc.adaptation import MAX_SWEEPS, Warmup
from pymc_mrf.mcmc.blocks import Block, law_of, parameters_of
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.graphs import Reader
from pymc_mrf.mcmc.step import Point
from pymc_mrf.mixtures.laws import Values
from pymc_mrf.mixtures.moves.state import JUMPS, Mixture, set_prior
from pymc_mrf.mixtures.moves.sweep import Variables, adopt, advance, probe
from pymc_mrf.mixtures.rounding import merge_rows, require_proper

MAX_VALUES = 2_000_000
MAX_DENSITIES = 200_000_000
JUMPS_PER_SWEEP = 6
# The fixed cost of a sweep, and the bounds on the cost of a draw, in units of one value's.
OVERHEAD, LEAST_WORK, MOST_WORK = 100, 1_500, 300_000
# Warm-up is too short to see a rare change of mode, so even a short chain does this much.
LEAST_CHAIN_WORK = 10_000_000
ACCEPTANCE_STATS = tuple(f"mixture_{kind}_accept" for kind in JUMPS)


def is_values(variable: Variable) -> bool:
    return isinstance(law_of(variable), Values)


class MixturePlan:
    """The names and readers of one block, its samples and its hyperparameters."""

    sweeps: int | None = None
    """Per draw, if warm-up is not to choose them."""

    def __init__(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> None:
        parts = block.parts
        self.is_process = "sticks" in parts
        shares = parts.get("sticks", parts.get("masses"))
        if shares is None or not (self.is_process or "k" in parts):
            raise ValueError(
                "The k or the weights of a mixture are observed or fixed. Say what is known in the "
                "block's arguments instead, as in k=3."
            )
        _require_samples(block, shares)
        self.names = {role: rv.name for role, rv in parts.items()} | {"shares": shares.name}
        self.prefix = parts["means"].name.removesuffix("means")
        self.owned = [rv.name for rv in block.children if rv in block.others]
        latent = [rv.name for rv in block.children if rv in model.free_RVs]
        self.latent = [name for name in latent if name not in self.owned] + self.owned
        seen = [rv for rv in block.children if rv in model.observed_RVs]
        columns = [v for rv in seen for v in (model.rvs_to_values[rv], *parameters_of(rv)[4:6])]
        self.data = Reader.of(model, columns, compile_kwargs)
        self.count_prior = None if self.is_process else Reader(parameters_of(parts["k"]))
        shape, rate = parameters_of(parts["sigmas"])[1:]
        given = [parameters_of(shares)[-1], *parameters_of(parts["means"])[1:], shape, rate]
        for role, place in (("rate", 4), ("concentration", 0)):
            given += parameters_of(parts[role]) if role in parts else [0.0, 0.0]
            given[place] = np.nan if role in parts else given[place]
        self.hyperparameters = Reader.of(model, [*map(pt.as_tensor, given)], compile_kwargs)

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> "MixtureRun":
        return MixtureRun(self, point, rng, tune, draws, learnt)

    def observed_rows(self, point: Point) -> tuple[np.ndarray, ...]:
        columns = self.data(point)
        x, widths, copies = (np.concatenate([[], *columns[first::3]]) for first in range(3))
        if not np.isfinite(x).all():
            raise ValueError("The observed values of a mixture must be finite.")
        if copies.sum() > MAX_VALUES:
            raise ValueError(
                f"A mixture takes up to {MAX_VALUES:,} values; got {copies.sum():,.0f}. Use a "
                "random sample of them, or fit_density."
            )
        return merge_rows(x, widths, copies)


def _require_samples(block: Block, shares: Variable) -> None:
    own = [shares, block.parts["means"], block.parts["sigmas"]]
    for child in block.children:
        if not is_values(child) or parameters_of(child)[1:4] != own:
            raise ValueError(
                f"{child} depends on the variables of a mixture, whose step knows only samples "
                "from it. Draw one with MixtureValues(name, mixture, shape=n) and use that, or "
                "state the prior in the mixture's own arguments."
            )


class MixtureRun:
    """One chain. Its variables are views of the point, which the kernels write into."""

    most_sweeps = MAX_SWEEPS
    sweep_cost = 1
    leniency = 1.5
    """Multiplies the autocorrelation time that warm-up tolerates in a chain of the usual length."""

    def __init__(
        self,
        plan: MixturePlan,
        point: Point,
        rng: np.random.Generator,
        tune: int,
        draws: int,
        learnt: Any,
    ) -> None:
        self.plan, self.point, self.rng = plan, point, rng
        self.variables = self._views()
        self.state = self._state()
        self.m, self.v = pack(self.state), pack(self.variables)
        size = self.state.label.size + OVERHEAD
        self.jumps = max(JUMPS_PER_SWEEP * size // (self.state.rows + OVERHEAD), JUMPS_PER_SWEEP)
        self.most_sweeps = int(np.clip(MOST_WORK // size, 1, self.most_sweeps))
        least = max(LEAST_WORK, LEAST_CHAIN_WORK // max(draws, 1000)) // (size * self.sweep_cost)
        self.warmup = Warmup(tune, int(self.leniency * draws), sweeps=plan.sweeps or max(least, 1))
        self._delta = np.nan
        self._read_prior()
        self._check_start()
        if learnt is not None:
            self.resume(deepcopy(learnt))
        elif np.ptp(self.variables.means) == 0:
            self._disperse()
        self.read(set())

    def read(self, changed: set[str]) -> None:
        self._read_prior()
        if self.plan.latent:
            values = self.latent_values(self.plan.latent)
            self.state.centre[self.state.rows - values.size : self.state.rows] = values
        adopt(self.m, self.v)

    def latent_values(self, names: list[str]) -> np.ndarray:
        return np.concatenate([[], *(self.point[name] for name in names)])

    def tune(self) -> None:
        self.draw()
        self.warmup.advance(self.probe())
        self.warmup.sweeps = self.plan.sweeps or min(self.warmup.sweeps, self.most_sweeps)

    def probe(self) -> np.ndarray:
        return np.asarray(probe(self.m))

    def stop_tuning(self) -> None:
        self.state.tried[:] = self.state.accepted[:] = 0

    def draw(self) -> None:
        # Python sees Ctrl-C only between calls.
        for left in range(self.warmup.sweeps, 0, -self.most_sweeps):
            advance(self.m, self.v, min(left, self.most_sweeps), self.jumps)

    def stats(self) -> Mapping[str, float]:
        rates = self.state.accepted / np.maximum(self.state.tried, 1)
        return dict(zip(ACCEPTANCE_STATS, rates, strict=True), mixture_sweeps=self.warmup.sweeps)

    def snapshot(self) -> Any:
        return {"warmup": deepcopy(self.warmup)}

    def resume(self, learnt: Any) -> None:
        self.warmup = learnt["warmup"]

    def _views(self) -> Variables:
        spare = {"k": np.ones(1, np.int64), "occupied": np.zeros(1, np.int64)}
        names, point = self.plan.names, self.point
        return Variables(
            *(
                point[names[role]].reshape(-1) if role in names else spare.get(role, np.ones(1))
                for role in Variables._fields
            )
        )

    def _state(self) -> Mixture:
        self.observed = x, widths, copies = self.plan.observed_rows(self.point)
        latent, cap = self.latent_values(self.plan.latent), self.variables.means.size
        if (x.size + latent.size) * cap > MAX_DENSITIES:
            raise ValueError(
                f"{x.size + latent.size:,} distinct values times max_components={cap} is over "
                f"{MAX_DENSITIES:,}. Lower max_components, or round the values."
            )
        rows = (x, latent), (widths / 2, np.zeros(latent.size)), (copies, np.ones(latent.size))
        centre, half, copies = map(np.concatenate, rows)
        return Mixture.on(centre, half, copies, latent.size, cap, self.plan.is_process, self.rng)

    def _read_prior(self) -> None:
        values = np.array(self.plan.hyperparameters(self.point), float)
        self.state.hyperprior[:] = values[5:].reshape(2, 2)
        for role, place in (("rate", 4), ("concentration", 0)):
            if role in self.plan.names:
                values[place] = self.point[self.plan.names[role]]
        if not (np.isfinite(values).all() and values[[0, 2, 3, 4]].min() > 0):
            raise ValueError(
                "The concentration, mean_prior, precision_shape and precision_rate of a mixture "
                f"must be finite, and all but the mean positive; got {values[:5]}."
            )
        set_prior(self.m, *values[:5])
        self.location, self.spread, self.shape = values[1:4]
        if self.plan.count_prior is not None and values[0] != self._delta:
            self._delta, (self.log_weights,) = values[0], self.plan.count_prior({})
            self.state.set_count_prior(self.log_weights, self._delta)

    def _check_start(self) -> None:
        v, learned_shape = self.variables, self.state.hyperprior[0, 0]
        x, widths, copies = self.observed
        limit = 2 * (self.shape + learned_shape) if learned_shape else np.inf
        require_proper(x, widths, copies, limit)
        allowed = self.plan.is_process or v.k[0] - 1 in np.flatnonzero(self.log_weights > -np.inf)
        if not (allowed and np.isfinite(v.means).all() and v.sigmas.min() > 0 <= v.shares.min()):
            raise ValueError(
                f"The mixture of {self.plan.names['means']} starts at values of no prior density. "
                "Correct its initial values, or leave them out."
            )

    def _disperse(self) -> None:
        """Start from a random number of broad components, placed on values of the sample."""
        v, rows = self.variables, self.state.centre[: self.state.rows]
        if not self.plan.is_process:
            chances = np.exp(self.log_weights - self.log_weights.max())
            v.k[0] = 1 + self.rng.choice(chances.size, p=chances / chances.sum())
        if rows.size:
            v.means[:] = self.rng.choice(rows, v.means.size)
