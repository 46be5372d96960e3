"""The likelihood of times to an event."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_mrf as mrf
from tests.checks import INTERPRETED, assert_follows, evaluator, sample

CELLS = mrf.Partition([0, 2, 4, 6])
EXITS, ENTRIES = [2, 3, 3, 4, 5, 6], [0, 0, 1, 1, 2, 2]


def build(cells=CELLS, observed=EXITS, **options):
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", cells, alpha=[1, 2, 0.5], beta=3)
        mrf.CellHazard("y", nu, cells, observed=observed, **options)
    return model


def tallies(model):
    (field,) = mrf.SegmentRescaleMetropolis(model=model, compile_kwargs=INTERPRETED).plans[0].fields
    (evidence,) = field.evidence(model.initial_point())
    return evidence.counts.tolist(), (
        evidence.exposure * field.layout.cells.geometry.scale
    ).tolist()


def test_an_exit_on_an_edge_belongs_to_the_cell_that_owns_the_edge():
    assert tallies(build(entry=ENTRIES)) == ([1, 3, 2], [6, 8, 3])
    left = mrf.Partition(CELLS.edges, closed="left")
    assert tallies(build(left, entry=ENTRIES)) == ([0, 3, 3], [6, 8, 3])


def test_the_last_cell_may_be_infinite():
    assert tallies(build(mrf.Partition([0, 2, 4, np.inf], tails=0.5))) == ([1, 3, 2], [12, 8, 3])


def test_a_constant_hazard_has_the_exponentials_logp():
    cells, events = mrf.Partition([0, 1, 4, 6]), np.array([1, 0, 1, 1, 0, 1])
    risk = np.linspace(-1, 1, 6)
    model = build(cells, entry=ENTRIES, event_observed=events, log_risk=risk)
    found = evaluator(model, model.logp(model["y"], sum=False)[0])(nu=np.log(0.3 * cells.widths))
    law = stats.expon(ENTRIES, np.exp(-risk) / 0.3)
    np.testing.assert_allclose(found, np.where(events, law.logpdf(EXITS), law.logsf(EXITS)))


def test_with_no_interactions_the_posterior_is_the_gamma_process():
    draws = sample(build(entry=ENTRIES, event_observed=[1, 1, 0, 1, 0, 1]))["nu"]
    assert_follows(np.exp(draws), stats.gamma([2, 4, 1.5], scale=1 / (3 + np.array([3, 4, 1.5]))))


def test_predictive_draws_follow_the_hazard_from_each_entry():
    entry, risk = np.array([0, 1, 4.5]), np.array([0, -1, 0.5])
    times = mrf.CellHazard.dist(np.log([0.2, 1.5, 0.6]), CELLS, entry=entry, log_risk=risk)
    drawn = pm.draw(times, 2000, random_seed=1, **INTERPRETED)

    def cumulative(t):
        return np.interp(t, [0, 2, 4, 1004], [0, 0.2, 1.7, 301.7])

    assert_follows(np.exp(risk) * (cumulative(drawn) - cumulative(entry)), stats.expon())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entry": 2.5}, "1 of 6 values of observed are before their entry"),
        ({"entry": [0, 1]}, "entry needs one value or 6"),
        ({"event_observed": [1, 2, 1, 2, 2, 1]}, "neither 0 nor 1"),
        ({"observed": [1, 7]}, "outside the partition"),
        ({"observed": [1, np.nan]}, "missing"),
        ({"cells": mrf.Partition([-np.inf, 2, 4, 6])}, "time to start from"),
    ],
)
def test_impossible_rows_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        build(**options)
