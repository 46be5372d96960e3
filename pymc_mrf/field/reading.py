"""Read a model: each field's prior, its likelihoods, and the terms that are left over."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pytensor.graph.basic import Variable

from pymc_mrf.field.arguments import support_point
from pymc_mrf.field.conditioning import ShapeIndicator
from pymc_mrf.field.constraints import Walls
from pymc_mrf.field.distribution import Pinned, layout_of, parameters_of
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.layout import BlankLayout, Parameters
from pymc_mrf.field.names import is_field
from pymc_mrf.field.normaliser import log_normaliser
from pymc_mrf.field.parameters import SCALARS, fixed_values, members, refuse_inexact
from pymc_mrf.field.predictors import LinearTerm
from pymc_mrf.field.recognition import Likelihood, Recogniser, unwrap
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.tensors import gradient
from pymc_mrf.mcmc.graphs import (
    Positive,
    Reader,
    is_random,
    parents,
    term_parents,
)
from pymc_mrf.mcmc.linear import NotLinearError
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
        coefficients: Mapping[Variable, tuple[int, ...]],
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        """`moved` are the variables that the step changes, whose values cannot be held fixed.

        `coefficients` are those that it may move with the field, if they enter a predictor.
        """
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
        self.linear: LinearTerm | None = None
        self.declared = self.layout = (
            BlankLayout(math.prod(shape)) if layout is None or self.opaque else layout
        )
        if not self.opaque:
            self.parameters = parameters_of(rv.owner.inputs)
            refuse_inexact(self.layout, self.parameters)
            self.native.append(rv)
            self._read_shapes(terms)
            self._read_likelihoods(model, terms, moved, coefficients, compile_kwargs)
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
        if self.linear is not None:
            self.linear.add(fields[0])
        return fields

    def samplers(
        self, point: Point, moves: Sequence[str], rng: np.random.Generator
    ) -> list[FieldSampler]:
        """Return a sampler for each field. Foreign terms read the others' values from `point`."""
        samplers, kind = [], self.linear.bind(point) if self.linear else FieldSampler
        for row, parts in enumerate(zip(self.members(), self.evidence(point), strict=True)):
            foreign = partial(self._density, point, row) if self.foreign else None
            samplers.append(kind(self.layout, *parts, moves, rng, foreign))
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
        self,
        model: Model,
        terms: list[Variable],
        moved: set[Variable],
        coefficients: Mapping[Variable, tuple[int, ...]],
        options: Mapping[str, Any],
    ) -> None:
        """Keep the terms that reduce to arrays which hold still, and one with a predictor."""
        recogniser = Recogniser(model, self.rv, self.shape)
        latents = {self.rv: self.shape, **coefficients}
        for term in (term for term in terms if term not in self.native):
            found, others = recogniser.likelihood(term), term_parents(model, term) - {self.rv}
            has_slopes = not others.isdisjoint(coefficients)
            may_be_linear = term in model.observed_RVs and self.rv.ndim == 1 and not self.linear
            if may_be_linear and (has_slopes or not found) and not any(map(is_field, others)):
                with suppress(NotLinearError):
                    self.linear = LinearTerm(model, self.rv, term, latents, options)
                    self.native.append(term)
                    continue
            if found and not others & moved:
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
        self.precision, self.centre = Positive(model, unwrap(precision), compile_kwargs), None
        if is_random(centre):
            self.centre = Reader.of(model, [centre], compile_kwargs)
        self.tabulate()

    def tabulate(self) -> None:
        members = self.field.members() if self.random_precision else []
        self.tables = [log_normaliser(self.field.declared, values) for values in members]

    def precision_of(self, point: Point, row: int) -> float:
        return self.precision(point, self.field.shape[:-1], row)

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
