"""Simulation-based calibration (Talts et al. 2018), on more cells than quadrature can reach."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_softmax, softmax

import pymc_mrf as mrf
from pymc_mrf.field.reading import Smoothing
from tests import reference
from tests.checks import advance, warm_up

EDGES = np.linspace(1, 3, 16) ** 1.5
CELLS = mrf.Partition(EDGES)
BRACKETS = np.array([1, 1.7, 2.2, 3.5, 4.1, np.inf])
KEPT = 9


def rank_p_values(prior, brackets, n, simulations=150):
    """Return how uniform the ranks of the truth are, for the precision, cells and likelihood."""
    shares = np.diff(reference.cell_cdfs(EDGES, brackets), axis=0)
    with pm.Model() as model:
        tau = pm.LogNormal("tau", 2, 1)
        nu = mrf.MRFLogIntensity("nu", CELLS, precision=tau, **prior)
        data = pm.Data("counts", np.ones(len(shares), int))
        mrf.BracketCounts("y", nu, CELLS, brackets, observed=data)
        step, start = mrf.SegmentRescaleMetropolis([nu, tau]), model.initial_point()
    rng, ranks = np.random.default_rng(1), []
    for seed, truth in enumerate(zip(*pm.draw([tau, nu], simulations, random_seed=1), strict=True)):
        counts = rng.multinomial(n, shares @ softmax(truth[1]))
        data.set_value(counts.astype(data.dtype))
        point, rows = warm_up(step, start, 60, seed), [np.append(np.log(truth[0]), truth[1])]
        for _ in range(KEPT):
            point = advance(step, point, 6)
            rows.append(np.append(point["tau_log__"], point["nu"]))
        rows = np.array(rows)
        log_p = log_softmax(rows[:, 1:], axis=-1)
        fit = np.log(np.exp(log_p) @ shares.T) @ counts
        tests = np.column_stack([rows[:, :2], log_p[:, [0, 7, -1]], fit])
        ranks.append((tests[1:] < tests[0]).sum(axis=0))
    return [stats.chisquare(np.bincount(r, minlength=KEPT + 1)).pvalue for r in np.transpose(ranks)]


GAUSSIAN = {"gamma": 1, "level": (0, 1)}


@pytest.mark.parametrize(
    ("prior", "brackets", "n"),
    [
        ({"alpha": 2, "beta": np.linspace(1, 4, 15), "gamma": 1, "epsilon": 1}, EDGES, 40),
        ({**GAUSSIAN, "df": 4, "constraints": mrf.Decreasing()}, EDGES, 40),
        ({**GAUSSIAN, "constraints": mrf.Unimodal()}, EDGES, 40),
        (GAUSSIAN, BRACKETS, 40),
        (GAUSSIAN, BRACKETS, 10**6),
    ],
    ids=["paper", "decreasing", "unimodal", "brackets", "census brackets"],
)
def test_ranks_are_uniform(prior, brackets, n):
    assert min(rank_p_values(prior, brackets, n)) > 1e-5


def test_ranks_expose_a_normaliser_that_is_slightly_wrong(monkeypatch):
    log_z = Smoothing.log_z
    monkeypatch.setattr(Smoothing, "log_z", lambda self, point: 0.8 * log_z(self, point))
    assert min(rank_p_values(GAUSSIAN, EDGES, 40, simulations=60)) < 1e-5
