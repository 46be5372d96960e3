"""A field that shapes a `FieldDistribution`: how the step reads it, and one chain of it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pytensor.tensor as pt
from pymc import Model, draw
from pymc.distributions.transforms import log
from pytensor.graph.basic import Variable
from scipy.special import softmax

from pymc_mrf.field.continuous.charted_sampler import ChartedSampler
from pymc_mrf.field.continuous.charts import has_chart
from pymc_mrf.field.continuous.density import JointDensity, Roles
from pymc_mrf.field.continuous.sampler import JointSampler
from pymc_mrf.field.continuous.terms import (
    INTERPRETED,
    Coordinates,
    LinearRows,
    ShearFinder,
    base_op,
    distributions,
    no_rows,
    sees_level,
    usual_prior,
)
from pymc_mrf.field.distribution import Pinned, layout_of, parameters_of
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.hyperparameters import ModelHyperparameters
from pymc_mrf.field.names import is_field
from pymc_mrf.field.normaliser import log_normaliser
from pymc_mrf.field.reading import FieldReading, Smoothing
from pymc_mrf.field.recognition import Recogniser, unwrap
from pymc_mrf.field.runs import LinePlan, LineRun
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.tensors import gradient
from pymc_mrf.mcmc.graphs import Reader, current_value, is_random, parents, term_parents
from pymc_mrf.mcmc.linear import NotLinearError
from pymc_mrf.mcmc.step import Point

# The frames of the variables, and sometimes of the cells, are dense.
MAX_CELLS, MAX_COORDINATES = 400, 600
MANY_VALUES, PRIOR_DRAWS = 50, 200
LONG_RUN = 2500
MOST_DRIFT = 0.3
"""The prior standard deviation of a field's mean on its cells, in units of its own spread."""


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
        self.kind: type[ChartedSampler | JointSampler] = JointSampler
        shape = coordinates.start[model.rvs_to_values[rv].name].shape
        super().__init__(model, rv, shape, {rv, *hyper, *coordinates.rvs}, {}, options)
        self.sees_level = any(sees_level(model, term, rv) for term in self.joint_terms)
        uses = {t: found for t in model.basic_RVs if (found := distributions(model, t, rv))}
        self.uses = [model.rvs_to_values[term] for term in uses]
        self._refuse_if_adrift()
        lead = max(uses, key=lambda term: self._size(model.rvs_to_values[term]))
        self.outline = base_op(uses[lead][0]).outline
        self.shear = ShearFinder(coordinates, *uses[lead][0].owner.inputs[3:5])
        latent = [term for term in uses if term in model.free_RVs]
        scales = [v.owner.inputs[4] for term in latent for v in uses[term]]
        masked = latent, parents(model, scales), parents(model, rv.owner.inputs)
        self.masks = [*map(coordinates.mask, masked)]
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
        roles = Roles(sum(map(self._size, self.uses)), *self.masks)
        return [self.kind(self.layout, values, evidence, moves, rng, density, roles)]

    def evidence(self, point: Point) -> list[Evidence]:
        (evidence,) = super().evidence(point)
        evidence.sees_level |= self.sees_level
        return [evidence]

    def suits_a_chart(self) -> bool:
        """Whether the level is free, and any precision enters nothing that the chart ignores."""
        learned = parents(self.coordinates.model, self.rv.owner.inputs)
        return (
            self.coordinates.size > 0
            and self.layout is self.declared
            and not self.evidence(self.coordinates.start)[0].sees_level
            and learned.isdisjoint(self.shear.of_loc | self.shear.of_scale)
            and (not learned or log_normaliser(self.layout, *self.members()).grid.size == 2)
        )

    def _refuse_if_adrift(self) -> None:
        """The posterior of a loose field has rival places, some of them within a single cell."""
        if self.likelihoods or self.sees_level or sum(map(self._size, self.uses)) < MANY_VALUES:
            return
        (values,), rng = self.members(), np.random.default_rng(0)
        precisions = draw(self.parameters.precision, PRIOR_DRAWS, random_seed=0, **INTERPRETED)
        loose = values._replace(precision=np.quantile(precisions, 0.1))
        p = softmax([self.rv.owner.op.law.draw(rng, *loose) for _ in range(PRIOR_DRAWS)], axis=1)
        means = p @ (centres := self.layout.cells.centres)
        spreads = np.sqrt(np.sum(p * (centres - means[:, None]) ** 2, axis=1))
        if means.std() > MOST_DRIFT * np.median(spreads):
            raise ValueError(
                f"The location and scale of {self.rv.name} on its cells are not identified: a "
                "FieldDistribution takes them off, and the prior leaves them loose. Write "
                "mrf.StandardField in place of mrf.MRFLogIntensity, with the same arguments and "
                "with cells in standard deviations, or none for the default."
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
        smoothers = [*parents(model, rv.owner.inputs)]

        def read(moved: list[Variable]) -> ContinuousReading:
            hyper = [other for other in others if other not in moved]
            return ContinuousReading(Coordinates(model, moved, point), rv, hyper, options)

        may_chart = {"hamiltonian", "smoothing"} <= set(moves) and _has_plain_prior(model, rv)
        if may_chart and (field := read(moved + smoothers)).suits_a_chart():
            field.kind, moved, smoothers = ChartedSampler, moved + smoothers, []
        else:
            field = read(moved)
        hyper = [other for other in others if other not in moved]
        self.fields, self.moves, self.hyper = [field], moves, None
        self.smoothings = [Smoothing(model, field, options)] if smoothers else []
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
        self.sampler = cast(ChartedSampler | JointSampler, self.samplers[0])
        self.sampler.density.write_point(self.sampler.x)
        self.sampler.read_point()
        if isinstance(self.sampler, ChartedSampler) and not self.warmup.done:
            self.warmup = replace(self.warmup, sweeps=self.sampler.fewest_sweeps)
        if plan.hyper is not None:
            self.hyper = _WithJointTerms(plan.hyper, self.sampler.density)

    def read(self, changed: set[str]) -> None:
        super().read(changed)
        self.sampler.read_point()

    def may_overshoot(self) -> bool:
        """On a chart the slowest direction is the widest, which a longer turn speeds up as well."""
        is_long = self.warmup.sweeps == 1 and self.warmup.draws >= LONG_RUN
        return super().may_overshoot() or (is_long and isinstance(self.sampler, ChartedSampler))

    def draw(self) -> None:
        super().draw()
        self.sampler.density.write_point(self.sampler.x)


class _WithJointTerms:
    """Hyperparameters whose moves, which carry the field, weigh the joint terms too."""

    sees_fields = True

    def __init__(self, hyper: ModelHyperparameters, density: JointDensity) -> None:
        self.theta, self.drives, self.propose = hyper.theta, hyper.drives, hyper.propose
        self._hyper, self._density = hyper, density

    def log_rest(self, fields: Sequence[np.ndarray]) -> float:
        return self._hyper.log_rest(fields) + self._density(fields[0])[0]


def _has_plain_prior(model: Model, nu: Variable) -> bool:
    """Whether it has a chart, and nothing random but a precision that is sampled as its log."""
    layout, given = layout_of(nu), parameters_of(nu.owner.inputs)
    precision = unwrap(given.precision)
    is_logged = model.rvs_to_transforms.get(precision) is log and not precision.ndim
    is_plain = (is_logged or not is_random(precision)) and not is_random(given.centre)
    return layout is not None and has_chart(layout) and is_plain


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
