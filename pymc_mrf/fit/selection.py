"""Under a constraint, choose between the smooth prior and the kinked one by a short trial."""

from functools import partial
from typing import Any

import numpy as np

from pymc_mrf.domains.curves import log_mean
from pymc_mrf.domains.curves_shapes import flat_curves
from pymc_mrf.field.constraints import LogConcave, Unimodal
from pymc_mrf.fit.prior import adaptive, kinked, monotone, parabolic
from pymc_mrf.fit.problem import Problem
from pymc_mrf.fit.sampling import sample
from pymc_mrf.fit.sketch import LARGEST_N
from pymc_mrf.report.loo import log_likelihood

TRIAL = {"draws": 400, "tune": 200, "chains": 1, "cores": 1, "progressbar": False}
# What the kinked prior must gain in expected log score. Near a tie the smooth one errs less, but
# for densities that stop at two bounds, and above all those that look flat.
MARGIN, MARGIN_IF_BOUNDED, MARGIN_IF_FLAT = 1.5, -1.0, -4.0


def with_best_prior(problem: Problem, rng: np.random.Generator) -> Problem:
    """Return the problem with the prior that predicts its rows better."""
    setting, finite = problem.setting, problem.canvas.cells.finite
    has_edge = any(not isinstance(constraint, Unimodal) for constraint in setting.constraints)
    is_default = problem.prior in (adaptive, monotone, parabolic) and setting.guess is None
    if not (has_edge and is_default and problem.rows.weight.size and finite.sum() > 3):
        return problem
    order = 2 if any(isinstance(shape, LogConcave) for shape in setting.constraints) else 1
    rival = partial(kinked, order)
    # The wrong prior mixes very slowly on a large sample, and loses on a part of it already.
    share = min(1, LARGEST_N / problem.rows.weight.sum())
    trial = problem._replace(rows=problem.rows.scaled(share), atoms=problem.atoms.scaled(share))
    options = TRIAL | {"random_seed": rng}
    gain = _waic(trial._replace(prior=rival), options) - _waic(trial, options)
    bounded = np.interp(problem.canvas.uniform, [0, 1], [MARGIN_IF_BOUNDED, MARGIN_IF_FLAT])
    margin = bounded if finite.all() else MARGIN
    return problem._replace(prior=rival) if gain > margin else problem


def _waic(problem: Problem, options: dict[str, Any]) -> float:
    """Return Watanabe's estimate of the rows' expected log score."""
    nu = np.asarray(sample(problem.model(), options)["posterior/nu"])[0]
    curves, rows = flat_curves(problem.canvas.cells, nu), problem.rows.observations()
    scores = log_likelihood(curves, rows, atoms=np.zeros(0))
    return float(rows.weight @ (log_mean(scores) - scores.var(axis=1)))
