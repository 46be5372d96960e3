"""The variables that the step moves together with its fields."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pymc.distributions.transforms import log
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import ExponentialRV, GammaRV, HalfNormalRV, LogNormalRV

from pymc_mrf.field.assembly import set_centre
from pymc_mrf.field.reading import FieldReading, Smoothing
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.mcmc.graphs import (
    Reader,
    current_value,
    is_random,
    named_data,
    share_vector,
    term_parents,
)
from pymc_mrf.mcmc.step import Point


class ModelHyperparameters:
    """Keeps the hyperparameters in one vector, of which the point's entries are views."""

    def __init__(
        self,
        model: Model,
        rvs: Sequence[Variable],
        fields: Sequence[FieldReading],
        smoothings: Sequence[Smoothing],
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        self.rvs, self.names = rvs, [model.rvs_to_values[rv].name for rv in rvs]
        self.fields, self.smoothings = fields, smoothings
        native = {term for field in fields for term in field.native}
        carried = {s.field.rv for s in smoothings if s.parents & set(rvs)}
        self.noisy = [f.linear for f in fields if f.linear and f.linear.noise]
        carried |= {f.rv for f in fields if f.linear in self.noisy}
        terms = [
            term
            for term in model.basic_RVs + model.potentials
            if term not in native and term_parents(model, term) & {*rvs, *carried}
        ]
        known = {rv: closed_form_prior(model, rv) for rv in rvs}
        self.priors = [prior for prior in known.values() if prior is not None]
        parts = [f.log_cliques(model.rvs_to_values[f.rv]) for f in fields if f.layout.cliques]
        if unknown := [term for term in terms if known.get(term) is None]:
            parts.append(model.logp(unknown))
        self.rest = Reader([pt.sum(parts)], compile_kwargs) if parts else None
        self.sees_fields = self.rest is not None

    def bind(self, point: Point) -> None:
        """Take over the hyperparameters' entries in `point`, which the step must own."""
        self.point = point
        self.theta = share_vector(point, self.names)
        by_field = {smoothing.field: smoothing for smoothing in self.smoothings}
        self._rows = [
            (by_field.get(f), row) for f in self.fields for row in range(len(f.rows(point)))
        ]
        self._terms = [f.linear for f in self.fields for _ in f.rows(point)]
        enters = [
            (s.parents if s else set()) | (term.noise.parents if term and term.noise else set())
            for (s, _), term in zip(self._rows, self._terms, strict=True)
        ]
        self.drives: Sequence[Sequence[int]] = [
            [i for i, found in enumerate(enters) if rv in found]
            for rv, name in zip(self.rvs, self.names, strict=True)
            for _ in range(point[name].size)
        ]

    def propose(self, field: int, sampler: FieldSampler) -> float:
        (smoothing, row), term = self._rows[field], self._terms[field]
        if term and term.noise:
            sampler.spare.fidelity[0] = term.fidelity(self.point)
        if smoothing is None:
            return float(sampler.values.precision)
        if (centre := smoothing.centre_of(self.point, row)) is not None:
            set_centre(sampler.chain.target, sampler.spare, centre)
        return smoothing.precision_of(self.point, row)

    def log_rest(self, fields: Sequence[np.ndarray]) -> float:
        total = 0.0
        for prior in self.priors:
            total += prior(self.point)
        for smoothing in self.smoothings:
            total -= smoothing.log_z(self.point)
        for term in self.noisy:
            total += term.log_noise(self.point)
        if self.rest is not None:
            point, remaining = dict(self.point), iter(fields)
            for field in self.fields:
                rows = [next(remaining) for _ in field.rows(point)]
                point[field.name] = np.array(rows).reshape(field.shape)
            total += float(self.rest(point)[0])
        return total


def closed_form_prior(model: Model, rv: Variable) -> Callable[[Point], float] | None:
    """Return the log prior of a usual positive scalar, which saves compiling it."""
    op, parameters = rv.owner.op, rv.owner.inputs[2:]
    usual = isinstance(op, GammaRV | ExponentialRV | HalfNormalRV | LogNormalRV)
    if rv.ndim or model.rvs_to_transforms[rv] is not log or not usual:
        return None
    if any(map(is_random, parameters)) or named_data(parameters):
        return None
    values = [float(current_value(parameter)) for parameter in parameters]
    first, scale = [1.0, *values][-2:]
    name = model.rvs_to_values[rv].name
    if not scale > 0:
        return None
    if isinstance(op, LogNormalRV):
        return partial(_log_normal, name, first, scale)
    if isinstance(op, HalfNormalRV):
        return partial(_log_gamma, name, 1.0, 2.0, math.log(scale * 2**0.5)) if first == 0 else None
    return partial(_log_gamma, name, first, 1.0, math.log(scale)) if first > 0 else None


def _log_gamma(name: str, shape: float, power: float, log_scale: float, point: Point) -> float:
    """The generalised gamma density, of the log of its variable."""
    value = float(point[name])
    return shape * value - math.exp(min(power * (value - log_scale), 700))


def _log_normal(name: str, mean: float, sd: float, point: Point) -> float:
    return -(((float(point[name]) - mean) / sd) ** 2) / 2
