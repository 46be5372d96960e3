"""The step that updates all of the model in `errors.model`, in compiled code."""

from typing import Any

import numpy as np
from pymc import Model
from pytensor.graph.basic import Variable
from scipy.special import expit

from pymc_mrf.mcmc.blocks import Block
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.responses import BINOMIAL, Responses
from pymc_mrf.mcmc.step import Point
from pymc_mrf.mixtures.errors.model import Design
from pymc_mrf.mixtures.errors.moves import MOVES, Study, sweep
from pymc_mrf.mixtures.latent import DRAWS_PER_REFIT, OwningRun
from pymc_mrf.mixtures.runs import MixturePlan
from pymc_mrf.mixtures.step import MixtureJumps

ERROR_NAMES = ("error_level", "error_slope", "error_precision")
COEFFICIENT_NAMES = ("level", "slope", "covariate_slope")


class StudyStep(MixtureJumps):
    """Takes all the free variables of the model that `build` made from `design=`."""

    takes_others = True

    @staticmethod
    def _coupled(model: Model, rvs: list[Variable]) -> list[Variable]:
        return []

    def plan(  # type: ignore[override]
        self, model: Model, block: Block, compile_kwargs: dict[str, Any], design: Design
    ) -> "StudyPlan":
        plan = StudyPlan(model, block, compile_kwargs)
        plan.design = design
        return plan


class StudyPlan(MixturePlan):
    design: Design

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> "StudyRun":
        if learnt is None:
            _start(self.design, point, rng)
        return StudyRun(self, point, rng, tune, draws, learnt)


def _start(design: Design, point: Point, rng: np.random.Generator) -> None:
    """Scatter a new chain around what the surrogates suggest."""
    rough, u = design.rough, design.mean_surrogate
    t = rough + 0.3 * rough.std() * rng.standard_normal(rough.size)
    point["latent"][:] = t[design.true.size :]
    point["slope"][...] = 0.2 * design.coefficient_sds()[1] * rng.standard_normal()
    if design.calibrate:
        line = np.polyfit(t - design.origins()[0], u, 1)
        point["error_slope"][...], point["error_level"][...] = line
    if design.error_sigma is None:
        point["error_precision"][...] = rng.uniform(2, 10) / np.nanvar(design.surrogates)


class StudyRun(OwningRun):
    plan: StudyPlan
    sweep_cost = 7

    def __init__(self, plan: StudyPlan, point: Point, *arguments: Any) -> None:
        super().__init__(plan, point, *arguments)
        self.study = _study(plan.design, point, self.reference)
        self.s = pack(self.study)
        self._refit()

    def tune(self) -> None:
        super().tune()
        if self.warmup.done % DRAWS_PER_REFIT == 0:
            self._refit()

    def draw(self) -> None:
        for left in range(self.warmup.sweeps, 0, -self.most_sweeps):
            counts = min(left, self.most_sweeps), self.jumps, self.blurred_jumps
            sweep(self.m, self.s, self.handle, *counts)
        self.write()
        error, coefficients = self.study.error, self.study.coefficients
        values = (*error, *coefficients[:2], coefficients[2:])
        for name, value in zip(ERROR_NAMES + COEFFICIENT_NAMES, values, strict=True):
            if name in self.point:
                self.point[name][...] = value

    def probe(self) -> np.ndarray:
        return np.concatenate([super().probe(), self.study.error, self.study.coefficients[:2]])

    def _refit(self) -> None:
        s = self.study
        risk = expit(s.coefficients @ s.design)
        information = (s.design * risk * (1 - risk)) @ s.design.T + np.diag(s.coefficient_precision)
        scale = np.diag(information) ** -0.5
        correlation = np.linalg.inv(scale[:, None] * information * scale)
        s.root[:] = scale[:, None] * np.linalg.cholesky(correlation)


def _study(design: Design, point: Point, reference: np.ndarray) -> Study:
    t, (t_origin, x_origin) = np.append(design.true, point["latent"]), design.origins()
    u, replicates, known = design.mean_surrogate, design.replicates, design.true.size
    covariates = design.covariates - design.covariates.mean(axis=0)
    columns = np.vstack([np.ones(t.size), design.to_x(t) - x_origin, covariates.T])
    fixed = t_origin, 1.0, (design.error_sigma or 1.0) ** -2
    seen, count = replicates > 0, len(columns)
    freedom = replicates.sum() - np.count_nonzero(seen[known:])
    steps = np.zeros(3)
    if design.calibrate:
        steps[:2] = np.array([1, 1 / design.true.std()]) / np.sqrt(known)
    if design.error_sigma is None:
        steps[2] = np.sqrt(2 / freedom)
    return Study(
        Responses.of(BINOMIAL, design.outcome, 1),
        np.ascontiguousarray(columns),
        design.is_log,
        t_origin,
        x_origin,
        t,
        known,
        reference,
        replicates,
        u,
        float(np.nansum((design.surrogates - u[:, None]) ** 2)),
        np.array([u[seen].mean(), u[seen].var(), np.mean(1 / replicates[seen])]),
        np.array([point.get(name, value) for name, value in zip(ERROR_NAMES, fixed, strict=True)]),
        design.error_prior(),
        steps,
        np.hstack([point[name] for name in COEFFICIENT_NAMES if name in point]),
        design.coefficient_sds() ** -2,
        np.zeros((count, count)),
        np.zeros(t.size),
        np.zeros(t.size),
        np.zeros(t.size),
        np.zeros(t.size),
        np.zeros((2, t.size)),
        np.zeros((4, count + 3)),
        np.ones(len(MOVES), bool),
    )
