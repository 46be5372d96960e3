"""Under a constraint, choose between the smooth prior and the kinked one by a short trial."""

from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp

from pymc_mrf.field.constraints import Unimodal
from pymc_mrf.fit.prior import default_field
from pymc_mrf.fit.problem import Problem
from pymc_mrf.fit.sampling import sample

TRIAL = {"draws": 400, "tune": 200, "chains": 1, "cores": 1, "progressbar": False}
# What the kinked prior must gain in expected log score: near a tie, the smooth one errs less.
MARGIN = 0.8


def with_best_prior(problem: Problem, rng: np.random.Generator) -> Problem:
    """Return the problem with the prior that predicts its rows better."""
    setting, canvas, cells = problem.setting, problem.canvas, problem.canvas.cells
    has_edge = any(not isinstance(constraint, Unimodal) for constraint in setting.constraints)
    is_default = problem.prior is default_field and setting.guess is None and not canvas.heaped
    if not (has_edge and is_default and problem.rows.weight.size and cells.finite.sum() > 3):
        return problem
    kinked = problem._replace(canvas=canvas._replace(kinked=True))
    options = TRIAL | {"random_seed": rng}
    return kinked if _waic(kinked, options) > _waic(problem, options) + MARGIN else problem


def _waic(problem: Problem, options: dict[str, Any]) -> float:
    """Return Watanabe's estimate of the rows' expected log score."""
    nu = np.asarray(sample(problem.model(), options)["posterior/nu"])[0]
    cells, rows = problem.canvas.cells, problem.rows
    p = np.exp(log_softmax(nu, axis=-1)).T
    exact = (rows.lower == rows.upper)[:, None]
    mass = np.where(
        exact, p[cells.geometry.locate(rows.lower)], cells.shares(rows.lower, rows.upper) @ p
    )
    scores = np.log(mass / (cells.shares(rows.least, rows.most) @ p))
    return float(rows.weight @ (logsumexp(scores, axis=1) - scores.var(axis=1)))
