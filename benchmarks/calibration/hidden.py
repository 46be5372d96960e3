"""Change points, hidden Markov chains, Potts fields and spatial mixtures."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import pymc_mrf as mrf
from benchmarks.calibration.fields import EXPECTED, MAP
from benchmarks.calibration.harness import Case, placeholder

WINDOW, PERIODS = (0, 10), 40


def _steps_case(steps, **options):
    named = {"intensity": steps.at([1, 5, 9.5]), "first change": pt.minimum(steps.positions[0], 10)}
    return Case(mrf.ChangepointJump(), named, thin=2, **options)


def event_times():
    steps = mrf.StepIntensity("", WINDOW, height_prior=(1.5, 0.3))
    mrf.EventTimes("y", steps, observed=placeholder("y", [2.0, 7.0]))

    def record(drawn, rng):
        """The block's own draws keep the number of events."""
        ends = np.r_[WINDOW[0], drawn["positions"][: drawn["k"]], WINDOW[1]]
        counts = rng.poisson(drawn["heights"][: ends.size - 1] * np.diff(ends))
        return {"y_data": rng.uniform(ends[:-1].repeat(counts), ends[1:].repeat(counts))}

    return _steps_case(steps, record=record)


def period_counts():
    steps, edges = mrf.StepIntensity("", WINDOW, typical_rate=3), np.linspace(1, 10, 13)
    counts = placeholder("y", np.ones(12, int))
    mrf.PeriodCounts("y", steps, edges, exposure=np.resize([1, 2, 0.5], 12), observed=counts)
    return _steps_case(steps)


def _chain_case(chain, levels, **others):
    first, last = chain.path[0], chain.path[-1]
    named = {
        "level": levels[pt.stack([first, last])],
        "highest level": levels[chain.k - 1],
        "staying": chain.transition[first, first],
        "switches": pt.neq(chain.path[1:], chain.path[:-1]).sum(),
    }
    return Case(mrf.ForwardBackward(), named | others, thin=3)


def chain_counts():
    chain = mrf.HiddenChain("", PERIODS, max_states=5, stickiness=3, rate_prior=(1.5, 0.3))
    counts = placeholder("y", np.ones(PERIODS, int))
    mrf.ChainCounts("y", chain, exposure=np.resize([1, 2, 0.5], PERIODS), observed=counts)
    return _chain_case(chain, chain.rates)


def chain_values():
    chain = mrf.HiddenChain("", PERIODS, max_states=5, mean_prior=(0, 3), precision_prior=(2, 2))
    mrf.ChainValues("y", chain, observed=placeholder("y", np.zeros(PERIODS)))
    return _chain_case(chain, chain.means, sigma=chain.sigmas[chain.path[0]])


def _regions_case(risks, step, thin, **others):
    expected = EXPECTED * pt.exp(pm.Normal("slope", 0, 0.3) * np.linspace(-1, 2, len(MAP)))
    mrf.RegionCounts("y", risks, expected, observed=placeholder("y", EXPECTED.astype(int)))
    named = {
        "risk": risks.risk[[0, 6, 12, 14]],
        "highest level": risks.levels[risks.k - 1],
        "like neighbours": pt.eq(*(risks.allocation[end] for end in MAP.edges.T)).sum(),
    }
    return Case(step(pm.modelcontext(None).free_RVs), named | others, thin)


def potts():
    return _regions_case(mrf.PottsField("", MAP, max_k=6), mrf.PottsClusterStep, thin=2)


def _spatial(weights):
    risks = mrf.SpatialMixture("", MAP, weights, max_k=6)
    field = pm.modelcontext(None)["fields"][0]
    return _regions_case(risks, mrf.SpatialMixtureStep, thin=2, field=field[[0, 14]])


def logistic_normal():
    return _spatial("logistic-normal")


def grouped_continuous():
    return _spatial("grouped-continuous")


CASES = (
    event_times,
    period_counts,
    chain_counts,
    chain_values,
    potts,
    logistic_normal,
    grouped_continuous,
)
