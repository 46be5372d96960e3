"""A field that shapes a `FieldDistribution`: how the step reads it, and one chain of it."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pytensor.graph.basic import Variable

from pymc_mrf.field.continuous.density import JointDensity
from pymc_mrf.field.continuous.sampler import JointSampler
from pymc_mrf.field.continuous.terms import (
    Coordinates,
    LinearRows,
    ShearFinder,
    base_op,
    distributions,
    no_rows,
    sees_level,
    usual_prior,
)
from pymc_mrf.field.distribution import Pinned, layout_of
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.hyperparameters import ModelHyperparameters
from pymc_mrf.field.names import is_field
from pymc_mrf.field.reading import FieldReading, Smoothing
from pymc_mrf.field.recognition import Recogniser
from pymc_mrf.field.runs import LinePlan, LineRun
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.tensors import gradient
from pymc_mrf.mcmc.graphs import Reader, current_value, is_random, parents, term_parents
from pymc_mrf.mcmc.linear import NotLinearError
from pymc_mrf.mcmc.step import Point

# The frames of the variables, and sometimes of the cells, are dense.
MAX_CELLS, MAX_COORDINATES = 400, 600
MANY_VALUES = 50


def shapes_a_distribution(model: Model, rv: Variable) -> bool:
    """Whether `rv` is one field, of a kind that `ContinuousPlan` takes, in a distribution."""
    layout = layout_of(rv)
    return (
        layout is not None
        and rv.ndim == 1
        and layout.size <= MAX_CELLS
        and not layout.cliques
        and isinstance(model.rvs_to_transforms[rv], Pinned | None)
        and not any(map(is_field, parents(model, rv.owner.inputs)))
        and any(distributions(model, term, rv) for term in model.basic_RVs)
    )


class ContinuousReading(FieldReading):
    """Every term of the field or of the coordinates that is not evidence is a joint term."""

    def __init__(
        self,
        coordinates: Coordinates,
        rv: Variable,
        hyper: list[Variable],
        options: Mapping[str, Any],
    ) -> None:
        model, self.coordinates = coordinates.model, coordinates
        shape = coordinates.start[model.rvs_to_values[rv].name].shape
        super().__init__(model, rv, shape, {rv, *hyper, *coordinates.rvs}, {}, options)
        self.sees_level = any(sees_level(model, term, rv) for term in self.joint_terms)
        uses = {t: found for t in model.basic_RVs if (found := distributions(model, t, rv))}
        self.uses = [model.rvs_to_values[term] for term in uses]
        self._warn_if_adrift()
        lead = max(uses, key=lambda term: self._size(model.rvs_to_values[term]))
        self.outline = base_op(uses[lead][0]).outline
        self.shear = ShearFinder(coordinates, *uses[lead][0].owner.inputs[3:5])
        latent = [term for term in uses if term in model.free_RVs]
        self.latent = coordinates.mask(latent)
        scales = [v.owner.inputs[4] for term in latent for v in uses[term]]
        self.latent_scales = coordinates.mask(parents(model, scales))
        self.compiled: LinearRows | None = None
        with suppress(NotLinearError):
            self.compiled = LinearRows(coordinates, lead, options)
        usual = {v: prior for v in coordinates.rvs if (prior := usual_prior(model, v))}
        self.priors = coordinates.priors(usual)
        compiled = [*usual, lead] if self.compiled else [*usual]
        self.uncompiled = [term for term in self.joint_terms if term not in compiled]
        self.rest = None
        if self.uncompiled:
            total = model.logp(self.uncompiled)
            slopes = [gradient(total, model.rvs_to_values[v]) for v in (rv, *coordinates.rvs)]
            self.rest = Reader([total, pt.concatenate([s.ravel() for s in slopes])], options)

    def samplers(
        self, point: Point, moves: Sequence[str], rng: np.random.Generator
    ) -> list[FieldSampler]:
        shear = self.shear.find()
        rows = self.compiled.rows(shear) if self.compiled else no_rows(self.coordinates.size)
        names = [self.name, *self.coordinates.names]
        density = JointDensity(self.outline, shear, rows, self.priors, self.rest, point, names)
        (values,), (evidence,) = self.members(), self.evidence(point)
        count, masks = sum(map(self._size, self.uses)), (self.latent, self.latent_scales)
        return [JointSampler(self.layout, values, evidence, moves, rng, density, count, *masks)]

    def evidence(self, point: Point) -> list[Evidence]:
        (evidence,) = super().evidence(point)
        evidence.sees_level |= self.sees_level
        return [evidence]

    def _warn_if_adrift(self) -> None:
        is_held = self.likelihoods or self.sees_level or not self.layout.gaussian
        if not is_held and sum(map(self._size, self.uses)) >= MANY_VALUES:
            warnings.warn(
                f"Only its prior holds {self.rv.name} in place on its cells, so it may mix very "
                "slowly. Write mrf.StandardField in place of mrf.MRFLogIntensity, with the same "
                "arguments and cells in standard deviations.",
                UserWarning,
                stacklevel=1,
            )

    def _size(self, value: Variable) -> int:
        start = self.coordinates.start
        return int(np.size(start[value.name] if is_random(value) else current_value(value)))

    def _read_likelihoods(
        self,
        model: Model,
        terms: list[Variable],
        moved: set[Variable],
        coefficients: Mapping[Variable, tuple[int, ...]],
        options: Mapping[str, Any],
    ) -> None:
        known = filter(Recogniser(model, self.rv, self.shape).likelihood, terms)
        super()._read_likelihoods(model, list(known), moved, coefficients, options)
        own = {self.rv, *self.coordinates.rvs}
        self.joint_terms = [
            term
            for term in model.basic_RVs + model.potentials
            if term not in self.native and term_parents(model, term) & own
        ]
        self.native += self.joint_terms


class ContinuousPlan(LinePlan):
    """One field, with the variables of its distributions and the hyperparameters."""

    def __init__(
        self,
        model: Model,
        rv: Variable,
        others: list[Variable],
        moves: Sequence[str],
        point: Point,
        options: Mapping[str, Any],
    ) -> None:
        moved = _companions(model, rv, model.free_RVs if "smoothing" in moves else others, point)
        hyper = [other for other in others if other not in moved]
        field = ContinuousReading(Coordinates(model, moved, point), rv, hyper, options)
        self.fields, self.moves, self.hyper = [field], moves, None
        is_learned = is_random(field.parameters.precision + field.parameters.centre[..., 0])
        self.smoothings = [Smoothing(model, field, options)] if is_learned else []
        if hyper:
            self.hyper = ModelHyperparameters(model, hyper, self.fields, self.smoothings, options)
        self.written = [model.rvs_to_values[v].name for v in (rv, *hyper, *moved)]

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> "ContinuousRun":
        return ContinuousRun(self, point, rng, tune, draws, learnt)


class ContinuousRun(LineRun):
    def __init__(self, plan: ContinuousPlan, *arguments: Any) -> None:
        super().__init__(plan, *arguments)
        self.sampler = cast(JointSampler, self.samplers[0])
        self.sampler.write_point()
        if plan.hyper is not None:
            self.hyper = _WithJointTerms(plan.hyper, self.sampler.density)

    def read(self, changed: set[str]) -> None:
        super().read(changed)
        self.sampler.read_point()

    def draw(self) -> None:
        super().draw()
        self.sampler.write_point()


class _WithJointTerms:
    """Hyperparameters whose moves, which carry the field, weigh the joint terms too."""

    sees_fields = True

    def __init__(self, hyper: ModelHyperparameters, density: JointDensity) -> None:
        self.theta, self.drives, self.propose = hyper.theta, hyper.drives, hyper.propose
        self._hyper, self._density = hyper, density

    def log_rest(self, fields: Sequence[np.ndarray]) -> float:
        return self._hyper.log_rest(fields) + self._density(fields[0])[0]


def _companions(
    model: Model, nu: Variable, allowed: list[Variable], point: Point
) -> list[Variable]:
    """Return the variables in the field's distributions, and in the terms of latent ones."""
    groups = {term: term_parents(model, term) for term in model.basic_RVs + model.potentials}
    uses = {term for term in model.basic_RVs if distributions(model, term, nu)}
    found = set().union(*(met for term, met in groups.items() if term in uses or met & uses))
    found -= parents(model, nu.owner.inputs)
    sizes = {
        rv: point[model.rvs_to_values[rv].name].size
        for rv in allowed
        if rv in found and rv.dtype == "float64" and not is_field(rv)
    }
    ordered = sorted(sizes, key=sizes.__getitem__)
    return ordered[: np.sum(np.cumsum([sizes[rv] for rv in ordered]) <= MAX_COORDINATES)]
