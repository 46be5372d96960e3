"""What the steps for allocated risks share: reading a block, starting it, and pacing its chain."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pymc import Model
from scipy.special import softmax

from pymc_mrf.hidden.regions.counts import Regions
from pymc_mrf.hidden.regions.parts import Uniform
from pymc_mrf.hidden.regions.reading import CountReader
from pymc_mrf.mcmc.adaptation import Warmup
from pymc_mrf.mcmc.blocks import Block, BlockStep, law_of, parameters_of
from pymc_mrf.mcmc.step import Point

PROBED_REGIONS = 32


class RegionPlan:
    """A block as its step reads it. `moves` says which of `known_moves` are used."""

    known_moves: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        model: Model,
        block: Block,
        compile_kwargs: dict[str, Any],
        moves: Sequence[str] | str | None,
    ) -> None:
        known = self.known_moves
        chosen = {moves} if isinstance(moves, str) else set(known if moves is None else moves)
        if chosen - set(known):
            raise ValueError(f"moves must be some of {known}; got {moves!r}.")
        self.moves = np.array([name in chosen for name in known])
        self.reader = CountReader(model, block, compile_kwargs)
        self.names = {role: rv.name for role, rv in block.parts.items()}
        self.laws: dict[str, Any] = {role: law_of(rv) for role, rv in block.parts.items()}
        self.psi_prior: Uniform | None = self.laws.get("psi")
        self._psi = parameters_of(block.parts["allocation"])[1]
        self._level_prior = parameters_of(block.parts["levels"])[1:]
        count, (weights,) = self.laws["k"], parameters_of(block.parts["k"])
        self.log_prior = np.pad(weights.data, (count.lowest, 1), constant_values=-np.inf)

    def regions(self, point: Point, rng: np.random.Generator) -> Regions:
        """Return the record, whose state is the arrays of `point` themselves."""
        rows, slopes = self.reader.read(point)
        prior = np.array([self.reader.value(value) for value in self._level_prior], float)
        k, levels, allocation = (point[self.names[r]] for r in ("k", "levels", "allocation"))
        if not np.all((prior > 0) & np.isfinite(prior)):
            raise ValueError(f"level_prior must be positive and finite; got {prior}.")
        totals = np.zeros((2, levels.size))
        return Regions(
            k.reshape(1), levels, allocation, self.log_prior, prior, rows, slopes, totals, rng
        )

    def psi(self, point: Point) -> np.ndarray:
        if self.psi_prior:
            return point[self.names["psi"]].reshape(1)
        psi = np.array([self.reader.value(self._psi)], float)
        if not 0 <= psi[0] < np.inf:
            raise ValueError(f"psi must be finite and not negative; got {psi[0]}.")
        return psi


class RegionRun:
    """One chain. A subclass packs its record in `load`, and moves it in `sweep`."""

    prefix: ClassVar[str]
    fewest_sweeps: ClassVar[int]
    """In a draw."""
    leniency: ClassVar[float] = 1
    """Multiplies the autocorrelation time that warm-up tolerates in a chain of the usual length."""
    warmup: Warmup
    tuning: Any

    def __init__(
        self, plan: Any, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> None:
        self.plan, self.point, self.rng = plan, point, rng
        warmup = Warmup(tune, int(self.leniency * draws), sweeps=self.fewest_sweeps)
        self.warmup, self.tuning = deepcopy(learnt) or (warmup, self.first_tuning())
        self.jumps = np.zeros(2)
        self.regions, self.psi = plan.regions(point, rng), plan.psi(point)
        self.check_start()
        if learnt is None and np.all(self.regions.levels == 1):
            self.disperse()
        self.load()

    def first_tuning(self) -> Any:
        return None

    def load(self) -> None:
        raise NotImplementedError

    def sweep(self, count: int) -> None:
        raise NotImplementedError

    def check_start(self) -> None:
        r, prior, count = self.regions, self.plan.psi_prior, self.plan.laws["k"]
        k = r.k[0]
        self.require(count.lowest <= k <= count.cap, "k", f"from {count.lowest} to {count.cap}")
        self.require(
            np.all((r.allocation >= 0) & (r.allocation < k)), "allocation", "from 0 to k - 1"
        )
        in_order = np.all(np.diff(r.levels[:k]) >= 0) and np.all(
            (r.levels > 0) & (r.levels < np.inf)
        )
        self.require(in_order, "levels", "positive, with the first k in increasing order")
        if prior:
            self.require(prior.lower <= self.psi[0] <= prior.upper, "psi", "within its prior")

    def require(self, holds: Any, role: str, what: str) -> None:
        if not holds:
            name = self.plan.names[role]
            raise ValueError(f"The start of {name} must be {what}; got {self.point[name]}.")

    def disperse(self) -> None:
        """Leave the default start. A k or psi that the caller chose is kept."""
        r, prior, rng = self.regions, self.plan.psi_prior, self.rng
        if r.k[0] == r.log_prior.argmax() and not r.allocation.any():
            r.k[0] = rng.choice(r.log_prior.size, p=softmax(r.log_prior))
        if prior and self.psi[0] == prior.start():
            # From strong dependence, a chain may take long to form its first patches.
            self.psi[0] = rng.uniform(prior.lower, self.psi[0])
        shape, rate = r.level_prior
        overall = (shape + r.rows.least.sum()) / (rate + r.rows.exposure.sum())
        cases, expected = (
            np.bincount(r.rows.region, values, r.allocation.size)
            for values in (r.rows.least, r.rows.exposure)
        )
        rough = rng.gamma(cases + 5) / (expected + 5 / overall)
        k = r.k[0]
        r.levels[:k] = np.quantile(rough, (np.arange(k) + rng.random(k)) / k)
        if not r.allocation.any():
            r.allocation[:] = np.abs(np.log(rough[:, None] / r.levels[:k])).argmin(axis=1)

    def read(self, changed: set[str]) -> None:
        slopes = {rv.name for rv in self.plan.reader.block.others}
        if changed & (self.plan.reader.names | slopes):
            self.regions, self.psi = (
                self.plan.regions(self.point, self.rng),
                self.plan.psi(self.point),
            )
            self.load()

    def draw(self) -> None:
        self.sweep(self.warmup.sweeps)
        self.plan.reader.write(self.regions.slopes.value, self.point)

    def tune(self) -> None:
        self.draw()
        self.warmup.advance(self.probe())

    @cached_property
    def _probed(self) -> np.ndarray:
        """Regions from the greatest shortfall of cases to the greatest excess."""
        rows = self.regions.rows
        order = np.argsort(
            rows.cases - rows.expected * rows.cases.sum() / (rows.expected.sum() or 1)
        )
        return order[np.unique(np.linspace(0, order.size - 1, PROBED_REGIONS).astype(int))]

    def probe(self) -> np.ndarray:
        r = self.regions
        logs = np.log(r.levels[r.allocation])
        # Ties would be ranked in the order of time, which looks like slow mixing.
        k = r.k[0] + self.rng.random()
        some = logs[self._probed]
        return np.concatenate([[k, logs.mean(), logs.std()], self.psi, r.slopes.value, some])

    def stop_tuning(self) -> None:
        self.jumps[:] = 0

    def stats(self) -> Mapping[str, float]:
        return {
            f"{self.prefix}_jump_rate": self.jumps[1] / max(self.jumps[0], 1),
            f"{self.prefix}_sweeps": self.warmup.sweeps,
        }

    def snapshot(self) -> Any:
        return deepcopy((self.warmup, self.tuning))


class RegionStep(BlockStep):
    takes_others = True
    plan_type: ClassVar[Any]

    def plan(
        self,
        model: Model,
        block: Block,
        compile_kwargs: dict[str, Any],
        moves: Sequence[str] | str | None = None,
    ) -> Any:
        return self.plan_type(model, block, compile_kwargs, moves)
