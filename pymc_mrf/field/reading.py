"""Read a model: each field's prior, its likelihoods, and the terms that are left over."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pymc.distributions.transforms import log
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import GammaRV, LogNormalRV

from pymc_mrf.field.arguments import support_point
from pymc_mrf.field.conditioning import ShapeIndicator
from pymc_mrf.field.constraints import Walls
from pymc_mrf.field.distribution import Pinned, layout_of, parameters_of
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.layout import BlankLayout, Parameters
from pymc_mrf.field.normaliser import log_normaliser
from pymc_mrf.field.parameters import SCALARS, fixed_values, members, refuse_inexact
from pymc_mrf.field.recognition import Likelihood, Recogniser, unwrap
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.tensors import gradient
from pymc_mrf.mcmc.graphs import Reader, current_value, is_random, named_data, parents, term_parents
from pymc_mrf.mcmc.step import Point


class FieldReading:
    """One field variable, or a batch of them.

    A field under a transform that we do not know, or whose prior rests on another field, is
    opaque: all its terms are foreign, and its sampled value is moved as one plain vector.
    """

    def __init__(
        self,
        model: Model,
        rv: Variable,
        shape: tuple[int, ...],
        moved: set[Variable],
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        """`moved` are the variables that the step changes, whose values cannot be held fixed."""
        value, layout = model.rvs_to_values[rv], layout_of(rv)
        self.rv, self.name, self.shape = rv, value.name, shape
        own = parents(model, rv.owner.inputs)
        self.opaque = (
            layout is None
            or not isinstance(model.rvs_to_transforms[rv], Pinned | None)
            or any(layout_of(other) for other in own & moved)
        )
        terms = [t for t in model.basic_RVs + model.potentials if rv in term_parents(model, t)]
        self.likelihoods: list[tuple[Likelihood, Reader]] = []
        self.native: list[Variable] = []
        self.declared = self.layout = (
            BlankLayout(math.prod(shape)) if layout is None or self.opaque else layout
        )
        if not self.opaque:
            self.parameters = parameters_of(rv.owner.inputs)
            refuse_inexact(self.layout, self.parameters)
            self.native.append(rv)
            self._read_shapes(terms)
            self._read_likelihoods(model, terms, moved, compile_kwargs)
        self.foreign_terms = [term for term in terms if term not in self.native]
        self.foreign: Reader | None = None
        if self.foreign_terms or self.layout.cliques:
            total = self.log_cliques(value)
            if self.foreign_terms:
                total += model.logp(self.foreign_terms)
            self.foreign = Reader([total, gradient(total, value)], compile_kwargs)

    def log_cliques(self, value: Variable) -> Variable:
        return pt.sum(self.layout.log_cliques(value)) if self.layout.cliques else pt.zeros(())

    def rows(self, point: Point) -> np.ndarray:
        """Return a view of the value with a row for each field."""
        return point[self.name].reshape(-1, self.layout.size)

    def members(self) -> list[Parameters]:
        """Return each field's parameters, with stand-ins for the random ones."""
        if self.opaque:
            zeros = {n: 0.0 if n in SCALARS else self.layout.start for n in Parameters._fields}
            return [Parameters(**zeros)._replace(precision=1.0)]
        return list(members(fixed_values(self.parameters, self.layout.log_widths), self.shape[:-1]))

    def evidence(self, point: Point) -> list[Evidence]:
        fields = [Evidence.none(self.layout.size) for _ in self.rows(point)]
        for likelihood, reader in self.likelihoods:
            likelihood.add(fields, *reader(point))
        return fields

    def samplers(
        self, point: Point, moves: Sequence[str], rng: np.random.Generator
    ) -> list[FieldSampler]:
        """Return a sampler for each field. Foreign terms read the others' values from `point`."""
        samplers = []
        for row, parts in enumerate(zip(self.members(), self.evidence(point), strict=True)):
            foreign = partial(self._density, point, row) if self.foreign else None
            samplers.append(FieldSampler(self.layout, *parts, moves, rng, foreign))
        return samplers

    def default_start(self, sampler: FieldSampler) -> np.ndarray:
        """Return where to begin when the user has not said."""
        return self.layout.start if self.opaque else support_point(self.layout, sampler.values)

    def _density(self, point: Point, row: int, x: np.ndarray) -> tuple[float, np.ndarray]:
        assert self.foreign is not None
        value = point[self.name].copy()
        value.reshape(-1, x.size)[row] = x
        total, slope = self.foreign(point | {self.name: value})
        return float(total), slope.reshape(-1, x.size)[row]

    def _read_likelihoods(
        self, model: Model, terms: list[Variable], moved: set[Variable], options: Mapping[str, Any]
    ) -> None:
        """Keep the terms that reduce to arrays which hold still while the step runs."""
        recogniser = Recogniser(model, self.rv, self.shape)
        for term in terms:
            found = None if term in self.native else recogniser.likelihood(term)
            if found and not parents(model, found.inputs) & moved:
                self.likelihoods.append((found, Reader.of(model, found.inputs, options)))
                self.native.append(term)

    def _read_shapes(self, terms: list[Variable]) -> None:
        """Turn each `KnownShape` into walls."""
        for term in terms:
            node = unwrap(term).owner
            if isinstance(node.op, ShapeIndicator) and node.inputs[0] is self.rv:
                constraints = self.layout.walls.constraints + node.op.constraints
                self.layout = copy(self.layout)
                self.layout.walls = Walls(self.layout.cells, constraints)
                self.native.append(term)


class Smoothing:
    """The precision and the centre of a field variable, where other variables decide them."""

    def __init__(
        self, model: Model, field: FieldReading, compile_kwargs: Mapping[str, Any]
    ) -> None:
        precision, centre = field.parameters.precision, field.parameters.centre
        self.field, self.random_precision = field, is_random(precision)
        self.parents = parents(model, [precision, centre])
        self.precision = self.centre = None
        if model.rvs_to_transforms.get(unwrap(precision)) is log and not unwrap(precision).ndim:
            self.logged = model.rvs_to_values[unwrap(precision)].name
        else:
            self.precision = Reader.of(model, [precision], compile_kwargs)
        if is_random(centre):
            self.centre = Reader.of(model, [centre], compile_kwargs)
        self.tabulate()

    def tabulate(self) -> None:
        members = self.field.members() if self.random_precision else []
        self.tables = [log_normaliser(self.field.declared, values) for values in members]

    def precision_of(self, point: Point, row: int) -> float:
        if self.precision is None:
            return math.exp(min(float(point[self.logged]), 700))
        return float(np.broadcast_to(self.precision(point)[0], self.field.shape[:-1]).flat[row])

    def centre_of(self, point: Point, row: int) -> np.ndarray | None:
        if self.centre is None:
            return None
        centres = np.broadcast_to(self.centre(point)[0], self.field.shape)
        return centres.reshape(-1, self.field.shape[-1])[row]

    def log_z(self, point: Point) -> float:
        total = 0.0
        for row, table in enumerate(self.tables):
            total += table.at(math.log(self.precision_of(point, row)))
        return total


def closed_form_prior(model: Model, rv: Variable) -> Callable[[Point], float] | None:
    """Return the log prior of a gamma or lognormal scalar, which saves compiling it."""
    op, parameters = rv.owner.op, rv.owner.inputs[2:]
    if (
        rv.ndim
        or model.rvs_to_transforms[rv] is not log
        or not isinstance(op, GammaRV | LogNormalRV)
    ):
        return None
    if any(map(is_random, parameters)) or named_data(parameters):
        return None
    first, second = (float(current_value(parameter)) for parameter in parameters)
    if not (second > 0 and (first > 0 or isinstance(op, LogNormalRV))):
        return None
    name = model.rvs_to_values[rv].name
    return partial(_log_gamma if isinstance(op, GammaRV) else _log_normal, name, first, second)


def _log_gamma(name: str, shape: float, scale: float, point: Point) -> float:
    value = float(point[name])
    return shape * value - math.exp(min(value, 700)) / scale


def _log_normal(name: str, mean: float, sd: float, point: Point) -> float:
    return -(((float(point[name]) - mean) / sd) ** 2) / 2
