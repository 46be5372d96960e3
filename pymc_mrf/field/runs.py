"""Fields on a line within a model: how the step reads them, and one chain of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, cast

import numpy as np
from pymc import Model
from pymc.exceptions import SamplingError
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import NormalRV

from pymc_mrf.field.ensemble import Ensemble
from pymc_mrf.field.hyperparameters import ModelHyperparameters
from pymc_mrf.field.reading import FieldReading, Smoothing
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.slope_sampler import SlopeSampler
from pymc_mrf.mcmc.graphs import is_random, term_parents
from pymc_mrf.mcmc.step import Point

MAX_BORROWED = 16


class LinePlan:
    """What all the chains share: the model, read once."""

    def __init__(
        self,
        model: Model,
        fields: list[Variable],
        hyper: list[Variable],
        shapes: Mapping[Variable, tuple[int, ...]],
        moves: Sequence[str],
        options: Mapping[str, Any],
    ) -> None:
        moved, self.moves = {*fields, *hyper}, moves
        coefficients = _coefficients(model, fields, hyper, shapes, "smoothing" in moves)
        self.fields = [
            FieldReading(model, rv, shapes[rv], moved, coefficients, options) for rv in fields
        ]
        slopes = [rv for field in self.fields if field.linear for rv in field.linear.rvs]
        hyper = [rv for rv in hyper if rv not in slopes]
        self.smoothings = [
            Smoothing(model, field, options)
            for field in self.fields
            if not field.opaque
            and is_random(field.parameters.precision + field.parameters.centre[..., 0])
        ]
        self.hyper = None
        if hyper:
            self.hyper = ModelHyperparameters(model, hyper, self.fields, self.smoothings, options)
        self.written = [model.rvs_to_values[rv].name for rv in fields + hyper + slopes]

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> "LineRun":
        return LineRun(self, point, rng, tune, draws, learnt)


class LineRun(Ensemble):
    """An ensemble that keeps a model's point up to date, and follows other steps' changes."""

    def __init__(
        self,
        plan: LinePlan,
        point: Point,
        rng: np.random.Generator,
        tune: int,
        draws: int,
        learnt: Any,
    ) -> None:
        self.plan, self.point = plan, point
        if plan.hyper is not None:
            plan.hyper.bind(point)
        self.batches = {field: field.samplers(point, plan.moves, rng) for field in plan.fields}
        for smoothing in plan.smoothings:
            smoothing.tabulate()
        self._read_smoothing()
        self._read_noise()
        samplers = [sampler for batch in self.batches.values() for sampler in batch]
        rows = [row for field in plan.fields for row in field.rows(point)]
        super().__init__(samplers, tune, plan.hyper, rows, draws)
        if learnt is not None:
            self.restore(learnt)
        for field, batch in self.batches.items():
            for sampler, row in zip(batch, field.rows(point), strict=True):
                if learnt is None:
                    _start(field, sampler, row)
                else:
                    sampler.x[:] = row
        if plan.hyper is not None and not np.isfinite(plan.hyper.log_rest(rows)):
            raise SamplingError(f"The model has no density at the start of {plan.hyper.names}.")

    def read(self, changed: set[str]) -> None:
        self._rest = None
        for field, batch in self.batches.items():
            if field.name in changed:
                for sampler, row in zip(batch, field.rows(self.point), strict=True):
                    sampler.x[:] = row
            if any(changed.intersection(reader.names) for _, reader in field.likelihoods):
                for sampler, evidence in zip(batch, field.evidence(self.point), strict=True):
                    sampler.set_evidence(evidence)
            if field.linear and changed.intersection(field.linear.names):
                cast(SlopeSampler, batch[0]).read_slopes()
        self._read_smoothing()
        self._read_noise()

    def _read_smoothing(self) -> None:
        for smoothing in self.plan.smoothings:
            for row, sampler in enumerate(self.batches[smoothing.field]):
                centre = smoothing.centre_of(self.point, row)
                precision = smoothing.precision_of(self.point, row)
                if not 0 < precision < np.inf:
                    raise SamplingError(f"precision must be positive and finite; got {precision}.")
                sampler.set_smoothing(
                    precision, sampler.values.centre if centre is None else centre
                )

    def _read_noise(self) -> None:
        for field, batch in self.batches.items():
            if field.linear and field.linear.noise:
                fidelity = field.linear.fidelity(self.point)
                if np.isnan(fidelity):
                    raise SamplingError(f"The sigma of {field.linear.term} must be positive.")
                batch[0].set_fidelity(fidelity)


def _coefficients(
    model: Model,
    fields: list[Variable],
    listed: list[Variable],
    shapes: Mapping[Variable, tuple[int, ...]],
    borrows: bool,
) -> dict[Variable, tuple[int, ...]]:
    """Return the variables that may be moved as coefficients: they meet a field in one term only.

    A few normal ones are borrowed from their own steps, which cannot move them with the field.
    """
    terms = (term_parents(model, term) for term in model.basic_RVs + model.potentials)
    meetings = Counter(rv for found in terms if not found.isdisjoint(fields) for rv in found)

    def is_borrowed(rv: Variable) -> bool:
        return borrows and isinstance(rv.owner.op, NormalRV) and prod(shapes[rv]) <= MAX_BORROWED

    return {
        rv: shapes[rv]
        for rv in model.free_RVs
        if meetings[rv] == 1
        and model.rvs_to_transforms[rv] is None
        and rv.dtype == "float64"
        and (rv in listed or is_borrowed(rv))
    }


def _start(field: FieldReading, sampler: FieldSampler, row: np.ndarray) -> None:
    """PyMC neither checks nor jitters the start of a custom step, so do both here."""
    default = np.array_equal(row, field.declared.start)
    start = field.default_start(sampler) if default else row
    if not sampler.is_possible(start):
        raise SamplingError(
            f"The model has zero or undefined density at the start of {field.rv.name}, "
            f"{start}. Check the data, the constraints and any initval; model.debug() may "
            "tell more."
        )
    sampler.start(start, disperse=default)
    row[:] = sampler.x
