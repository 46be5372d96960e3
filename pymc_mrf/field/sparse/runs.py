"""Fields on graphs within a model: how the step reads them, and one chain of them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.exceptions import SamplingError

from pymc_mrf.field.sparse.ensemble import BlockEnsemble, Hyperparameters
from pymc_mrf.field.sparse.levels import FreeLevels
from pymc_mrf.field.sparse.reading import BlockReading
from pymc_mrf.field.sparse.sampler import BlockSampler
from pymc_mrf.field.sparse.system import Term
from pymc_mrf.field.tensors import gradient
from pymc_mrf.mcmc.graphs import Reader, parents, share_vector
from pymc_mrf.mcmc.step import Point


class BlockPlan:
    """What all the chains share: the model, read once."""

    def __init__(
        self,
        reading: BlockReading,
        moves: Sequence[str],
    ) -> None:
        if unread := [rv for rv in reading.fields if rv in reading.foreign]:
            raise ValueError(
                f"The precision of {unread[0]} rests on a field or a normal vector in the same "
                "step. Give that variable a step of its own."
            )
        self.reading, self.moves, reader = reading, moves, reading.reader
        model, options, shapes = reader.model, reader.options, reading.shapes
        names = {rv: model.rvs_to_values[rv].name for rv in [*reading.latents, *reading.hyper]}
        self.written = list(names.values())
        self.latents = [names[rv] for rv in reading.latents]
        self.hyper = [names[rv] for rv in reading.hyper]
        driving = parents(model, reader.scalars)
        self.drives = np.array(
            [rv in driving for rv in reading.hyper for _ in range(prod(shapes[rv]))], bool
        )
        self.outside = {model.rvs_to_values[rv].name for rv in driving - names.keys()}
        """Other steps' variables that enter the scalars."""
        self.defaults = {names[rv]: field.start for rv, field in reading.fields.items()}
        self.foreign_terms = reading.foreign
        self.scalars = self.foreign = None
        if reading.hyper:
            scalars = model.replace_rvs_by_values(reader.scalars)
            self.scalars = Reader([pt.stack([*scalars, reading.log_rest()])], options)
        if reading.foreign:
            total = model.logp(reading.foreign)
            slopes = [gradient(total, model.rvs_to_values[rv]).ravel() for rv in reading.latents]
            self.foreign = Reader([total, pt.concatenate(slopes)], options)

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> "BlockRun":
        return BlockRun(self, point, rng, tune, draws, learnt)


class BlockRun(BlockEnsemble):
    """An ensemble that keeps a model's point up to date, and follows other steps' changes."""

    def __init__(
        self,
        plan: BlockPlan,
        point: Point,
        rng: np.random.Generator,
        tune: int,
        draws: int,
        learnt: Any,
    ) -> None:
        self.plan, self.point = plan, point
        # The readers see the hyperparameters and the trial latents through these views.
        self.views = {name: point[name] for name in plan.written}
        self.theta = share_vector(self.views, plan.hyper)
        self.trial = share_vector(self.views, plan.latents)
        self.inputs = point | self.views
        self.moves_terms = plan.reading.reader.names
        scalars, rest = self._evaluate()
        terms, foreign = self._read_terms(), self._foreign if plan.foreign else None
        sampler = BlockSampler(terms, plan.reading.adjacency(), scalars, plan.moves, rng, foreign)
        self._read_latents(sampler)
        if not np.isfinite(rest + sampler.set_scalars(scalars) + sampler.log_density(sampler.x)):
            raise SamplingError(
                f"The model has zero or undefined density at the start of {plan.written}. Check "
                "the data and any initval; model.debug() may tell more."
            )
        if learnt is None:
            sampler.climb(sampler.latents)
            if all(np.all(point[name] == value) for name, value in plan.defaults.items()):
                sampler.scatter()
        hyper = Hyperparameters(self.theta, plan.drives, self._evaluate) if plan.hyper else None
        super().__init__(sampler, tune, hyper, draws)
        if learnt is not None:
            self.restore(learnt)
        self._write()

    def draw(self) -> None:
        super().draw()
        self._write()

    def _write(self) -> None:
        self.trial[:] = self.sampler.latents
        self.levels.restore(self.trial, self.rng)
        for name, view in self.views.items():
            self.point[name][...] = view

    def read(self, changed: set[str]) -> None:
        self.theta[:] = _flattened(self.point, self.plan.hyper)
        self.inputs = self.point | self.views
        if rebuilt := bool(changed & self.moves_terms):
            self.sampler.set_terms(self._read_terms(), self._evaluate()[0])
        if rebuilt or (self.plan.scalars and not changed.isdisjoint(self.plan.scalars.names)):
            self.refresh(rebuilt or not changed.isdisjoint(self.plan.outside))
        self._read_latents(self.sampler)

    def _read_terms(self) -> list[Term]:
        self.levels = FreeLevels(self.plan.reading.terms(self.point), self.trial.size)
        return self.levels.terms

    def _read_latents(self, sampler: BlockSampler) -> None:
        sampler.latents[:] = _flattened(self.point, self.plan.latents)
        self.levels.hold(sampler.latents, sampler.rng)
        sampler.settle()

    def _evaluate(self) -> tuple[np.ndarray, float]:
        if self.plan.scalars is None:
            return np.zeros(0), 0.0
        (values,) = self.plan.scalars(self.inputs)
        return values, values.item(-1)

    def _foreign(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        assert self.plan.foreign is not None
        self.trial[:] = x
        total, slope = self.plan.foreign(self.inputs)
        return float(total), slope


def _flattened(point: Point, names: Sequence[str]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(point[name].ravel() for name in names)])
