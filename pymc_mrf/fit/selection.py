"""Under a constraint, weigh the smooth prior against the kinked one by a short trial of each."""

from functools import partial

import numpy as np
from scipy.special import expit

from pymc_mrf.domains.curves import log_mean
from pymc_mrf.domains.curves_shapes import flat_curves
from pymc_mrf.field.constraints import LogConcave, Unimodal
from pymc_mrf.fit.prior import adaptive, kinked, monotone, parabolic
from pymc_mrf.fit.problem import Problem
from pymc_mrf.fit.sampling import sample
from pymc_mrf.report.loo import log_likelihood

# A warm-up this short keeps to one sweep a draw, however slowly the wrong prior mixes.
TRIAL = {"draws": 500, "tune": 50, "chains": 1, "cores": 1, "progressbar": False}
SETTLED_FROM = 100
# Above WAIC's 1, since the kinked prior errs most on the samples in which it finds chance steps.
PENALTY = 1.5
# The gain in score at which the weights are even. A density that stops short at two bounds has
# two steps already.
EVEN, EVEN_IF_CUT_OFF = 1.0, -6.0
GAIN_PER_LOG_ODDS = 2.5
LEAST_WEIGHT = 0.05


def with_best_prior(problem: Problem, rng: np.random.Generator) -> Problem:
    """Return the problem with the prior that predicts its rows better, and the other as a rival."""
    setting, canvas = problem.setting, problem.canvas
    has_edge = any(not isinstance(constraint, Unimodal) for constraint in setting.constraints)
    is_default = problem.prior in (adaptive, monotone, parabolic) and setting.guess is None
    if not (has_edge and is_default and problem.rows.weight.size and canvas.cells.finite.sum() > 3):
        return problem
    order = 2 if any(isinstance(shape, LogConcave) for shape in setting.constraints) else 1
    other = problem._replace(prior=partial(kinked, order))
    is_cut_off = canvas.cells.finite.all() and not any(canvas.powers)
    lead = _score(other, rng) - _score(problem, rng) - (EVEN_IF_CUT_OFF if is_cut_off else EVEN)
    best, rival = (other, problem) if lead > 0 else (problem, other)
    weight = float(expit(-abs(lead) / GAIN_PER_LOG_ODDS))
    return best._replace(rival=(rival.prior, weight)) if weight > LEAST_WEIGHT else best


def _score(problem: Problem, rng: np.random.Generator) -> float:
    """Return the rows' log score, less a multiple of Watanabe's number of parameters."""
    nu = np.asarray(sample(problem.model(), TRIAL | {"random_seed": rng})["posterior/nu"])
    curves = flat_curves(problem.canvas.cells, nu[0, SETTLED_FROM:])
    rows = problem.rows.observations()
    scores = log_likelihood(curves, rows, atoms=np.zeros(0))
    return float(rows.weight @ (log_mean(scores) - PENALTY * scores.var(axis=1)))
